// Sorting, and the statistics that follow from order. As in PyTorch, NaN is greater than every number. Equal elements
// keep their order, also where PyTorch leaves that open.
#include <fmt/format.h>

#include <cmath>

#include "passes/lower/aten/scatter.hpp"
#include "passes/lower/aten/sizes.hpp"
#include "rewrite/builder/promotion.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

struct Ranked {
  Val values;
  Val indices;
};

/// TopK is stable, but a NaN upsets the order of all its other elements too.
Ranked top_keys(Val keys, std::int64_t axis, Val count, bool largest) {
  const Vals sizes = sizes_with(keys, axis, {count});
  const Val orderable = keys.dtype() == DType::boolean ? keys.to(DType::int32) : keys;
  const auto nothing = [&] { return Vals{full(sizes, 0, orderable.dtype()), full(sizes, 0, DType::int64)}; };
  const auto search = [&] {
    return ops(2, "TopK", {orderable, list({count})}, {{"axis", axis}, {"largest", largest ? 1 : 0}});
  };
  // ONNX Runtime crashes if an earlier axis is empty. That is worth an If where its size comes from the data.
  const Val lanes = product(sublist(sizes, 0, axis));
  const Vals found = if_else(lanes.symbolic().is_named() ? Val(lanes.is(0)) : lanes == 0, nothing, search);
  return {found[0].assume_shape(sizes).to(keys.dtype()), found[1].assume_shape(sizes)};
}

Ranked sorted(Val x, std::int64_t axis, bool descending = false) {
  if (!is_floating(x.dtype())) return top_keys(x, axis, x.size(axis), descending);
  const Val is_nan = op("IsNaN", {x});
  const Val by_number = top_keys(where(is_nan, 0, x), axis, x.size(axis), descending).indices;
  // A second pass moves the NaNs to one end: no number is left that could stand for them. Its keys are distinct,
  // because TopK is not stable in every runtime.
  const Val places = laid_along(arange(x.size(axis)), axis, x.rank());
  const Val shift = where(gather_elements(is_nan, axis, by_number), descending ? -x.size(axis) : x.size(axis), 0);
  const Val by_nan = top_keys(places + shift, axis, x.size(axis), false).indices;
  const Val indices = gather_elements(by_number, axis, by_nan);
  return {gather_elements(x, axis, indices), indices};
}

/// `self`, as a tensor with an axis to order along.
struct Lanes {
  Val x;
  std::int64_t axis;

  explicit Lanes(const Call& call) : x(with_rank(call["self"], 1)), axis(x.axis(call["dim"].integer())) {}
};

Results results(const Call& call, const Ranked& ranked, std::int64_t axis) {
  if (call["self"].rank() > 0 && call["keepdim"].value_or(true).boolean()) return {ranked.values, ranked.indices};
  return {squeeze(ranked.values, {axis}), squeeze(ranked.indices, {axis})};
}

/// One element of each lane.
Ranked pick(const Ranked& ranked, std::int64_t axis, Val place) {
  const auto from = [&](Val x) {
    return place.is_number() ? gather(x, axis, list({place})) : gather_elements(x, axis, place);
  };
  return {from(ranked.values), from(ranked.indices)};
}

Results sort(const Call& call) {
  const auto [x, axis] = Lanes(call);
  return results(call, sorted(x, axis, call["descending"].boolean()), axis);
}

/// One pass, as this is on the hot path of real models. The price is that infinity ties with the largest float32.
Ranked top(Val x, std::int64_t axis, Val count, bool largest) {
  if (!is_floating(x.dtype())) return top_keys(x, axis, count, largest);
  const Val wide = widened(x);
  const Val keys = where(op("IsNaN", {x}), highest(wide.dtype()), minimum(wide, float_limits(wide.dtype()).max));
  const Val indices = top_keys(keys, axis, count, largest).indices;
  return {gather_elements(x, axis, indices), indices};
}

Results topk(const Call& call) {
  const auto [x, axis] = Lanes(call);
  return results(call, top(x, axis, call["self"].rank() == 0 ? 1 : call["k"], call["largest"].boolean()), axis);
}

Results kthvalue(const Call& call) {
  const auto [x, axis] = Lanes(call);
  return results(call, pick(sorted(x, axis), axis, call["k"] - 1), axis);
}

/// How many elements of each lane are not NaN.
Val count_numbers(Val x, std::int64_t axis) {
  return reduce("ReduceSum", (!op("IsNaN", {x})).to(DType::int64), {axis}, true);
}

/// The lower of two middle elements. A lane with a NaN gives its first one, unless NaNs are passed over.
Ranked middle(Val x, std::int64_t axis, bool skips_nan) {
  Val place = floor_div(x.size(axis) - 1, 2);
  if (is_floating(x.dtype())) {
    const Val numbers = count_numbers(x, axis);
    place = skips_nan ? (numbers - 1) / 2 : where(numbers < x.size(axis), numbers, place);
  }
  return pick(sorted(x, axis), axis, place);
}

Results median(const Call& call) {
  const bool skips_nan = call.is("aten::nanmedian");
  if (call["dim"].is_none()) {
    const Val x = flatten(call["self"]);
    if (x.size(0).is(0)) return is_floating(x.dtype()) ? Val(std::nan("")).to(x.dtype()) : lowest(x.dtype());
    return squeeze(middle(x, 0, skips_nan).values, {0});
  }
  const auto [x, axis] = Lanes(call);
  return results(call, middle(x, axis, skips_nan), axis);
}

/// The smallest of the most frequent elements, at its last place.
Results mode(const Call& call) {
  const auto [x, axis] = Lanes(call);
  const Ranked order = sorted(x, axis);
  const Val changes = slice(order.values, axis, 1, {}) != slice(order.values, axis, {}, -1);
  const Val runs = op("CumSum", {pad_axis(changes.to(DType::int32), axis, 1, 0), axis}).assume_shape(x.sizes());
  const Val lengths = scatter_combined(full(x.sizes(), 0, DType::int32), axis, runs.to(DType::int64),
                                       full(x.sizes(), 1, DType::int32), Combine::sum);
  const Val longest = op("ArgMax", {lengths}, {{"axis", axis}});
  const Val end = gather_elements(op("CumSum", {lengths, axis}), axis, longest);
  return results(call, pick(order, axis, end.to(DType::int64) - 1), axis);
}

/// What lies at the fractional `places` of each sorted row.
Val interpolate(Val rows, Val places, std::string_view method) {
  const auto at = [&](const char* rounding) {
    return gather_elements(rows, -1, op(rounding, {places}).to(DType::int64));
  };
  if (method == "lower") return at("Floor");
  if (method == "higher") return at("Ceil");
  if (method == "nearest") return at("Round");
  if (method == "midpoint") return op("aten::lerp", {at("Floor"), at("Ceil"), 0.5});
  if (method == "linear") return op("aten::lerp", {at("Floor"), at("Ceil"), places - op("Floor", {places})});
  decline(fmt::format("there is no interpolation '{}'", method));
}

Results quantile(const Call& call) {
  const Val x = call["self"];
  const bool is_whole = call["dim"].is_none() || x.rank() == 0;
  const std::int64_t axis = is_whole ? 0 : x.axis(call["dim"].integer());
  const Val lanes = is_whole ? flatten(x) : move_axis(x, axis, -1);
  const Val q = call["q"].to(x.dtype());

  const Val last_number = (count_numbers(lanes, -1) - 1).to(x.dtype());
  const Val last = (lanes.size(-1) - 1).to(x.dtype());
  // The last element of a lane with a NaN is one.
  const Val places =
      call.is("aten::nanquantile") ? q * maximum(last_number, 0) : where(last_number < last, last, q * last);
  const Val rows = sorted(lanes, lanes.rank() - 1).values;
  const Val found = move_axis(interpolate(rows, places, call["interpolation"].text()), -1, 0);

  const bool keeps = call["keepdim"].boolean();
  return reshape(found, joined({q.sizes(), is_whole ? Vals(keeps ? x.rank() : 0, 1) : reduced_sizes(x, axis, keeps)}));
}

const BuiltInRules rules{Phase::lower,
                         {{"aten::sort", sort},
                          {"aten::topk", topk},
                          {"aten::kthvalue", kthvalue},
                          {"aten::median", median},
                          {"aten::nanmedian", median},
                          {"aten::mode", mode},
                          {"aten::quantile", quantile},
                          {"aten::nanquantile", quantile}}};

}  // namespace
}  // namespace suture

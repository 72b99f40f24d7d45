// Finding elements: in a sorted row, in a set, or once each.
#include "passes/lower/aten/sizes.hpp"
#include "rewrite/builder/promotion.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

/// A binary search for all `values` at once. It takes the steps that PyTorch's does, so the two agree on NaN too.
/// `rows` is 1-D, or has the leading axes of `values`.
Val insertion_points(Val rows, Val values, bool right) {
  const Val length = rows.size(-1);
  const auto step = [&](Val, const Vals& carried) -> Vals {
    const Val low = carried[0];
    const Val high = carried[1];
    const Val middle = (low + high) / 2;
    const Val place = minimum(middle, length - 1);
    const Val probe = rows.rank() == 1 ? gather(rows, 0, place) : op("aten::gather", {rows, -1, place});
    const Val goes_up = low < high && !(right ? probe > values : probe >= values);
    return {where(goes_up, middle + 1, low), where(goes_up, high, middle), carried[2] / 2};
  };
  const Vals start{full(values.sizes(), 0, DType::int64), full(values.sizes(), length, DType::int64),
                   length.as_tensor()};
  const auto has_span = [](const Vals& carried) { return carried[2] > 0; };
  return loop_while({}, start, has_span, step)[0].assume_shape(values.sizes());
}

/// Both as tensors of one dtype that can be compared by size.
Vals comparable(Val a, Val b) {
  const DType dtype = result_type({a, b});
  return {a.to(dtype == DType::boolean ? DType::int32 : dtype), b.to(dtype == DType::boolean ? DType::int32 : dtype)};
}

Results searchsorted(const Call& call) {
  const Vals both = comparable(call["sorted_sequence"], call["self"]);
  const Val rows = call["sorter"].is_none() ? both[0] : op("aten::gather", {both[0], -1, call["sorter"]});
  const bool right = call["right"].boolean() || call["side"].value_or("left").text() == "right";
  return insertion_points(rows, both[1], right).to(call["out_int32"].boolean() ? DType::int32 : DType::int64);
}

/// Up to this many, comparing each element with each member is quicker than a search.
constexpr std::int64_t few_members = 16;

Val is_member(Val x, Val members) {
  const Val count = members.size(0);
  if (count.is(0)) return full(x.sizes(), false, DType::boolean);
  if (count.is(1)) return x == squeeze(members, {0});
  if (count.symbolic().upper_bound() <= few_members) return op("aten::any", {unsqueeze(x, {-1}) == members, -1});
  const Val sorted = op("aten::msort", {members});
  const Val keys = is_floating(x.dtype()) ? where(op("IsNaN", {sorted}), highest(x.dtype()), sorted) : sorted;
  const Val places = insertion_points(keys, x, false);
  return places < count && gather(pad_axis(sorted, 0, 0, 1), 0, places) == x;
}

Results isin(const Call& call) {
  const Vals both = comparable(call[0], call[1]);
  const Val found = is_member(both[0], flatten(both[1]));
  return call["invert"].boolean() ? !found : found;
}

/// The distinct slices of a tensor, which of them each slice is, and how often each occurs.
struct Distinct {
  Val values;
  Val inverse;
  Val counts;
};

/// One slice for each run of equal ones.
Distinct runs_of(Val x, std::int64_t axis) {
  Val differs = slice(x, axis, 1, {}) != slice(x, axis, {}, -1);
  if (x.rank() > 1) differs = op("aten::any", {merge_axes(move_axis(differs, axis, 0), 1, x.rank()), 1});
  const Val length = x.size(axis);
  const Val is_first =
      slice(concat({full({1}, true, DType::boolean), differs}, 0), 0, {}, length).assume_shape({length});
  const Val starts = flatten(op("NonZero", {is_first}));
  const Val ends = slice(concat({starts, list({length}).as_tensor()}, 0), 0, 1, {}).assume_shape(starts.sizes());
  return {gather(x, axis, starts), op("CumSum", {is_first.to(DType::int64), 0}) - 1, ends - starts};
}

/// In ascending order. ONNX's Unique is given integers only: to PyTorch each NaN is distinct, and to it none is.
Distinct distinct(Val x, std::int64_t axis) {
  const bool is_real = is_floating(x.dtype());
  if (is_real && x.rank() == 1) {
    const Vals sorted = ops(2, "aten::sort", {x});
    Distinct runs = runs_of(sorted[0], 0);
    runs.inverse = op("ScatterElements", {runs.inverse, sorted[1], runs.inverse});
    return runs;
  }
  const Val codes = is_real ? reshape(distinct(flatten(x), 0).inverse, x.sizes()) : x.to(DType::int64);
  const Vals found = ops(4, "Unique", {codes}, {{"axis", x.rank() == 1 ? Val() : axis}});
  return {gather(x, axis, found[1]), found[2].assume_shape({x.size(axis)}), found[3].assume_shape(found[1].sizes())};
}

/// The whole `unique` family. On a CPU, PyTorch sorts whether or not it is asked to.
template <Distinct (*Find)(Val, std::int64_t)>
Results unique(const Call& call) {
  const Val x = call["self"];
  const bool is_whole = call["dim"].is_none();
  const Distinct found = is_whole ? Find(flatten(x), 0) : Find(x, x.axis(call["dim"].integer()));
  const Val inverse = is_whole ? reshape(found.inverse, x.sizes()) : found.inverse;
  // PyTorch leaves what was not asked for empty, or fills it all the same.
  const auto if_asked = [&](const char* flag, Val result) { return call[flag].boolean() ? result : Val(); };
  if (call.is("aten::_unique")) return {found.values, if_asked("return_inverse", inverse)};
  return {found.values, if_asked("return_inverse", inverse), if_asked("return_counts", found.counts)};
}

const BuiltInRules rules{Phase::lower,
                         {{"aten::searchsorted", searchsorted},
                          {"aten::isin", isin},
                          {"aten::_unique", unique<distinct>},
                          {"aten::_unique2", unique<distinct>},
                          {"aten::unique_dim", unique<distinct>},
                          {"aten::unique_consecutive", unique<runs_of>},
                          {"aten::unique_dim_consecutive", unique<runs_of>}}};

}  // namespace
}  // namespace suture

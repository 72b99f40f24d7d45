// The scatters in terms of each other, and in terms of comparisons.

#include <algorithm>
#include <map>

#include "passes/legalize/positions.hpp"
#include "rewrite/builder/promotion.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

struct Combiner {
  const char* binary;
  const char* reduction;
};
const std::map<std::string, Combiner> combiners{{"add", {"Add", "ReduceSum"}},
                                                {"mul", {"Mul", "ReduceProd"}},
                                                {"max", {"Max", "ReduceMax"}},
                                                {"min", {"Min", "ReduceMin"}}};

std::string reduction_of(const Call& call) { return call["reduction"].value_or("none").text(); }

Val flat_places(const Call& call) {
  return flatten(flat_places(call["data"], call["data"].axis(call["axis"].integer()), call["indices"]));
}

/// ScatterElements with a reduction, for opsets without one. Each round applies the first update left for each place,
/// so there are as many rounds as the busiest place has updates.
Results scatter_in_rounds(const Call& call) {
  const auto combiner = combiners.find(reduction_of(call));
  if (combiner == combiners.end() || target_opset() >= 18) return Results::no_match();
  const auto any_left = [](const Vals& state) { return state[1].size(0) > 0; };
  const auto round = [&](Val /*iteration*/, const Vals& state) -> Vals {
    const Vals unique = ops(2, "Unique", {state[1]});
    const Val combined = op(combiner->second.binary, {gather(state[0], 0, unique[0]), gather(state[2], 0, unique[1])});
    const Val is_left = op("ScatterElements", {full(state[1].sizes(), true, DType::boolean), unique[1],
                                               full(unique[1].sizes(), false, DType::boolean)});
    const auto left = [&](Val items) { return op("Compress", {items, is_left}, {{"axis", 0}}); };
    return {op("ScatterElements", {state[0], unique[0], combined}), left(state[1]), left(state[2])};
  };
  const Vals start{flatten(call["data"]), flat_places(call), flatten(call["updates"])};
  return reshape(loop_while({}, start, any_left, round)[0], call["data"].sizes());
}

Results scatter_flat(const Call& call) {
  const Vals inputs{flatten(call["data"]), unsqueeze(flat_places(call), {1}), flatten(call["updates"])};
  return reshape(op("ScatterND", inputs, {{"reduction", call["reduction"]}}), call["data"].sizes());
}

Val neutral_for(const std::string& reduction, DType dtype) {
  if (reduction == "max") return lowest(dtype);
  return reduction == "min" ? highest(dtype) : Val(reduction == "mul" ? 1 : 0).to(dtype);
}

/// Compares each index with each place of its lane. `data` is [lanes, places], and the others are [lanes, updates].
Val scatter_lanes(Val data, Val indices, Val updates, const std::string& reduction) {
  const Val hits = unsqueeze(indices, {1}) == unsqueeze(arange(data.size(1)), {1});
  if (reduction == "none") {
    const Val last = reduce("ReduceMax", where(hits, arange(indices.size(1)) + 1, 0), {2});
    return where(last > 0, gather_elements(concat({slice(data, 1, 0, 1), updates}, 1), 1, maximum(last, 0)), data);
  }
  const Combiner& combiner = combiners.at(reduction);
  const Val spread = where(hits, unsqueeze(updates, {1}), neutral_for(reduction, data.dtype()));
  return op(combiner.binary, {data, reduce(combiner.reduction, spread, {2})});
}

Results scatter_by_comparing(const Call& call) {
  const Val data = call["data"];
  const Val indices = call["indices"].to(DType::int64);
  const std::int64_t axis = data.axis(call["axis"].integer());
  note("A scatter is written as a comparison of each index with each place, which is slow for long axes.");
  if (!std::ranges::all_of(axes_except(axis, data.rank()),
                           [&](auto each) { return data.dim(each) == indices.dim(each); })) {
    const auto row = [](Val x) { return unsqueeze(flatten(x), {0}); };
    return reshape(scatter_lanes(row(data), row(flat_places(call)), row(call["updates"]), reduction_of(call)),
                   data.sizes());
  }
  const Vals others = sizes_with(data, axis, {});
  const auto lanes = [&](Val x) { return reshape(move_axis(x, axis, -1), {product(others), x.size(axis)}); };
  const Val y = scatter_lanes(lanes(data), lanes(from_front(indices, data.size(axis))), lanes(call["updates"]),
                              reduction_of(call));
  return move_axis(reshape(y, joined({others, {data.size(axis)}})), -1, axis);
}

Results scatter_rows(const Call& call) {
  const Val data = call["data"];
  const std::int64_t depth = call["indices"].fixed_dim(-1);
  const Val width = product(sublist(data.sizes(), depth));
  const Val rows = flatten(row_numbers(0, call["indices"], data, 0));
  const Vals sizes{rows.size(0), width};
  const Val table = reshape(data, {product(sublist(data.sizes(), 0, depth)), width});
  return reshape(op("ScatterElements", {table, expand(unsqueeze(rows, {1}), sizes), reshape(call["updates"], sizes)},
                    {{"reduction", call["reduction"]}}),
                 data.sizes());
}

Results tensor_scatter(const Call& call) {
  const Val cache = call["past_cache"];
  const Val update = call["update"];
  const std::int64_t axis = cache.axis(call["axis"].integer());
  Val places = positions_along(update, axis);
  if (const Val starts = call["write_indices"]; !starts.is_none()) {
    places = places + unsqueeze(starts, axes_between(1, update.rank()));
  }
  if (call["mode"].text() == "circular") places = floor_mod(places, cache.size(axis));
  return op("ScatterElements", {cache, expand(places, update.sizes()), update}, {{"axis", axis}});
}

const BuiltInRules rules{Phase::legalize,
                         {{"ScatterElements", scatter_in_rounds},
                          {"ScatterElements", scatter_flat},
                          {"ScatterElements", scatter_by_comparing},
                          {"ScatterND", scatter_rows},
                          {"TensorScatter", tensor_scatter}}};

}  // namespace
}  // namespace suture

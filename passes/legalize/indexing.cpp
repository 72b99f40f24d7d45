// The newer ways to gather and scatter, in terms of the older ones.

#include <map>

#include "rewrite/builder/shaping.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

/// 0, 1, ... along `axis` of `like`, shaped to broadcast against it.
Val positions_along(Val like, std::int64_t axis) {
  return unsqueeze(arange(like.size(axis)), axes_between(1, like.rank() - axis));
}

/// ScatterElements with a reduction, for opsets without one. Each round applies the first update left for each place,
/// so there are as many rounds as the busiest place has updates.
Results scatter_in_rounds(const Call& call) {
  static const std::map<std::string, std::string> combiners{
      {"add", "Add"}, {"mul", "Mul"}, {"max", "Max"}, {"min", "Min"}};
  const auto combiner = combiners.find(call["reduction"].value_or("none").text());
  if (combiner == combiners.end() || target_opset() >= 18) return Results::no_match();
  const Val data = call["data"];
  const Val indices = call["indices"].to(DType::int64);
  Val places = 0;
  for (std::int64_t axis = 0; axis < data.rank(); ++axis) {
    const bool is_indexed = axis == data.axis(call["axis"].integer());
    places = (places * data.size(axis)) +
             (is_indexed ? floor_mod(indices, data.size(axis)) : positions_along(indices, axis));
  }
  const auto any_left = [](const Vals& state) { return state[1].size(0) > 0; };
  const auto round = [&](Val /*iteration*/, const Vals& state) -> Vals {
    const Vals unique = ops(2, "Unique", {state[1]});
    const Val combined = op(combiner->second, {gather(state[0], 0, unique[0]), gather(state[2], 0, unique[1])});
    const Val is_left = op("ScatterElements", {full(state[1].sizes(), true, DType::boolean), unique[1],
                                               full(unique[1].sizes(), false, DType::boolean)});
    const auto left = [&](Val items) { return op("Compress", {items, is_left}, {{"axis", 0}}); };
    return {op("ScatterElements", {state[0], unique[0], combined}), left(state[1]), left(state[2])};
  };
  const Vals start{flatten(data), flatten(places), flatten(call["updates"])};
  return reshape(loop_while({}, start, any_left, round)[0], data.sizes());
}

/// The rows that the last axis of `indices` points at, among the axes of `data` from `first` on.
Val row_numbers(Val rows, Val indices, Val data, std::int64_t first) {
  for (std::int64_t part = 0; part < indices.fixed_dim(-1); ++part) {
    const Val size = data.size(first + part);
    rows = (rows * size) + floor_mod(gather(indices, -1, part), size);
  }
  return rows;
}

Results scatter_rows(const Call& call) {
  if (call["reduction"].value_or("none").text() == "none") return Results::no_match();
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

Results gather_batches(const Call& call) {
  const std::int64_t batch_rank = call["batch_dims"].value_or(0).integer();
  if (batch_rank == 0) return Results::no_match();
  const Val data = call["data"];
  const Val indices = call["indices"];
  const Vals batch = sublist(data.sizes(), 0, batch_rank);
  const Val batches = reshape(arange(product(batch)), joined({batch, Vals(indices.rank() - batch_rank - 1, 1)}));
  const std::int64_t depth = batch_rank + indices.fixed_dim(-1);
  const Val table = reshape(data, joined({{product(sublist(data.sizes(), 0, depth))}, sublist(data.sizes(), depth)}));
  return gather(table, 0, row_numbers(batches, indices, data, batch_rank));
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
                          {"ScatterND", scatter_rows},
                          {"GatherND", gather_batches},
                          {"TensorScatter", tensor_scatter}}};

}  // namespace
}  // namespace suture

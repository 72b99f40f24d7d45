// Running sums and searches for the largest, in terms of comparisons and plain reductions.

#include "passes/legalize/positions.hpp"
#include "rewrite/builder/promotion.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

/// Moves the elements `by` places toward the end of the axis, and fills in zeros.
Val delayed(Val x, std::int64_t axis, std::int64_t by) {
  const Val zeros = full(sizes_with(x, axis, {by}), 0, x.dtype());
  return slice(concat({zeros, x}, axis), axis, 0, x.size(axis)).assume_shape(x.sizes());
}

Results plain_running_sum(const Call& call) {
  if (!call["exclusive"].is(1) && !call["reverse"].is(1)) return Results::no_match();
  const std::int64_t axis = call["x"].axis(call["axis"].integer());
  const auto oriented = [&](Val x) { return call["reverse"].is(1) ? slice(x, axis, {}, {}, -1) : x; };
  const Val sums = op("CumSum", {oriented(call["x"]), axis});
  return oriented(call["exclusive"].is(1) ? delayed(sums, axis, 1) : sums);
}

/// Each step doubles the run that an element has taken in. A product with a triangle would turn an infinity into NaN.
Results running_sum_by_doubling(const Call& call) {
  if (call["exclusive"].is(1) || call["reverse"].is(1)) return Results::no_match();
  Val x = call["x"];
  const std::int64_t axis = x.axis(call["axis"].integer());
  for (std::int64_t reach = 1; reach < x.fixed_dim(axis); reach *= 2) x = x + delayed(x, axis, reach);
  return x;
}

/// A lane with a NaN equals its largest nowhere, and gives a place at one end.
Results place_of_largest(const Call& call) {
  const Val x = call["data"];
  const std::int64_t axis = x.axis(call["axis"].integer());
  const Val is_largest = x == reduce("ReduceMax", x, {axis}, true);
  const Val last = x.size(axis) - 1;
  const auto oriented = [&](Val places) { return call["select_last_index"].is(1) ? places : last - places; };
  const Val candidates = where(is_largest, oriented(positions_along(x, axis)), 0);
  return oriented(reduce("ReduceMax", candidates, {axis}, call["keepdims"].is(1)));
}

Results hardmax(const Call& call) {
  if (call.signature->since_version < 13) return Results::no_match();
  const Val x = call["input"];
  const std::int64_t axis = x.axis(call["axis"].integer());
  return (op("ArgMax", {x}, {{"axis", axis}}) == positions_along(x, axis)).to(x.dtype());
}

/// An element's place in the order is the number of those that beat it.
Results top_by_counting(const Call& call) {
  constexpr std::int64_t max_length = 4096;
  const Val x = call["X"];
  const std::int64_t axis = x.axis(call["axis"].integer());
  const Val length = x.size(axis);
  if (x.dim(axis).lower_bound() > max_length) decline("its axis is too long to compare each element with each");
  const Vals others = sizes_with(x, axis, {});
  const Val own = reshape(move_axis(x, axis, -1), {product(others), length, 1});
  const Val rival = transpose(own, 1, 2);
  const Val places = arange(length);
  const Val is_beaten =
      (call["largest"].is(0) ? rival < own : rival > own) || (rival == own && places < unsqueeze(places, {1}));
  const Val order = reduce("ReduceSum", is_beaten.to(DType::int64), {2}, true);
  const Val count = call["K"].as_number();
  const Val chosen = reduce("ReduceMax", where(order == arange(count), unsqueeze(places, {1}), 0), {1});
  const Val indices = move_axis(reshape(chosen, joined({others, {count}})), -1, axis);
  note("TopK is written as a comparison of each element with each, which is slow for long axes.");
  return {gather_elements(x, axis, indices), indices};
}

const BuiltInRules rules{Phase::legalize,
                         {{"CumSum", plain_running_sum},
                          {"CumSum", running_sum_by_doubling},
                          {"ArgMax", place_of_largest},
                          {"Hardmax", hardmax},
                          {"TopK", top_by_counting}}};

}  // namespace
}  // namespace suture

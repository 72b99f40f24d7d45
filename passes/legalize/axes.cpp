// Operators over several axes as one operator for each axis, and changes of shape as Reshape.

#include <algorithm>
#include <ranges>

#include "passes/lower/aten/sizes.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

/// Counted from the front of a tensor of that rank, in ascending order.
Ints ascending(Val axes, std::int64_t rank) {
  Ints found = axes.integers();
  for (std::int64_t& axis : found) axis += axis < 0 ? rank : 0;
  std::ranges::sort(found);
  return found;
}

Results unsqueeze_each(const Call& call) {
  Val x = call["data"];
  const auto count = std::ssize(call["axes"].integers());
  if (count < 2) return Results::no_match();
  for (const std::int64_t axis : ascending(call["axes"], x.rank() + count)) x = unsqueeze(x, {axis});
  return x;
}

Results squeeze_each(const Call& call) {
  Val x = call["data"];
  const Ints axes = ascending(call["axes"], x.rank());
  if (axes.size() < 2) return Results::no_match();
  for (const std::int64_t axis : axes | std::views::reverse) x = squeeze(x, {axis});
  return x;
}

/// The sizes are worked out from the input, since those of the result cannot be read before it exists.
Results as_reshape(const Call& call) {
  const Val x = call[0];
  Vals sizes = x.sizes();
  if (call.is("Flatten")) {
    const std::int64_t axis = call["axis"].integer();
    sizes = {product(sublist(sizes, 0, axis)), product(sublist(sizes, axis))};
  } else if (call.is("Unsqueeze")) {
    for (const std::int64_t axis : ascending(call["axes"], x.rank() + std::ssize(call["axes"].integers())))
      sizes.insert(sizes.begin() + axis, 1);
  } else if (call["axes"].is_none()) {
    sizes.clear();
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (x.fixed_dim(axis) != 1) sizes.push_back(x.size(axis));
    }
  } else {
    const Ints axes = ascending(call["axes"], x.rank());
    for (const std::int64_t axis : axes | std::views::reverse) sizes.erase(sizes.begin() + axis);
  }
  const bool is_fixed = all_constant(sizes) && !product(sizes).is(0);
  return op("Reshape", {x, list(sizes).to(DType::int64)}, {{"allowzero", is_fixed ? Val() : Val(1)}})
      .assume_shape(sizes);
}

Results slice_each(const Call& call) {
  const Vals starts = call["starts"].elements();
  if (starts.size() < 2) return Results::no_match();
  const Vals ends = call["ends"].elements();
  const Ints axes = call["axes"].value_or(axes_between(0, std::ssize(starts))).integers();
  const Vals steps = call["steps"].value_or(Ints(starts.size(), 1)).elements();
  Val x = call["data"];
  for (std::size_t index = 0; index < starts.size(); ++index)
    x = slice(x, axes.at(index), starts[index], ends.at(index), steps.at(index));
  return x;
}

/// The axes that a reduction reduces.
Ints reduced_axes(const Call& call) {
  const Ints axes = ascending(call["axes"], call["data"].rank());
  return axes.empty() && !call["noop_with_empty_axes"].is(1) ? axes_between(0, call["data"].rank()) : axes;
}

Results reduce_each(const Call& call) {
  Val x = call["data"];
  const Ints axes = reduced_axes(call);
  const bool keeps = call["keepdims"].is(1);
  if (axes.size() < 2 && keeps) return Results::no_match();
  for (const std::int64_t axis : axes) x = reduce(call.signature->name, x, {axis}, true);
  return keeps ? x : squeeze(x, axes);
}

/// One factor at a time, which suits the short axis of a shape.
Results product_of_slices(const Call& call) {
  constexpr std::int64_t max_factors = 64;
  Val x = call["data"];
  const Ints axes = reduced_axes(call);
  for (const std::int64_t axis : axes) {
    const std::int64_t count = x.fixed_dim(axis);
    if (count < 1 || count > max_factors) return Results::no_match();
    Val all = slice(x, axis, 0, 1);
    for (std::int64_t index = 1; index < count; ++index) all = all * slice(x, axis, index, index + 1);
    x = all;
  }
  return call["keepdims"].is(1) ? x : squeeze(x, axes);
}

/// Shifts by the largest element, unless that is infinite.
Results log_sum_exp(const Call& call) {
  const Val x = call["data"];
  if (!is_floating(x.dtype())) return Results::no_match();
  const Ints axes = reduced_axes(call);
  const Val peak = reduce("ReduceMax", x, axes, true);
  const Val shift = where(op("IsInf", {peak}), 0, peak);
  const Val y = op("Log", {reduce("ReduceSum", op("Exp", {x - shift}), axes, true)}) + shift;
  return call["keepdims"].is(1) ? y : squeeze(y, axes);
}

const BuiltInRules rules{Phase::legalize,
                         {{"Unsqueeze", unsqueeze_each},
                          {"Squeeze", squeeze_each},
                          {"Unsqueeze", as_reshape},
                          {"Squeeze", as_reshape},
                          {"Flatten", as_reshape},
                          {"Slice", slice_each},
                          {"ReduceSum", reduce_each},
                          {"ReduceMax", reduce_each},
                          {"ReduceProd", product_of_slices},
                          {"ReduceLogSumExp", log_sum_exp}}};

}  // namespace
}  // namespace suture

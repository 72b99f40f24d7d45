#include "passes/lower/aten/sizes.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace suture {

bool known_equal(Val a, Val b) { return a.is_same(b) || equal(a.symbolic(), b.symbolic()).value_or(false); }

bool known_nonnegative(Val number) { return number.symbolic().lower_bound() >= 0; }

Val from_front(Val position, Val size) {
  return known_nonnegative(position) ? position : where(position < 0, position + size, position);
}

Vals sizes_with(Val x, std::int64_t axis, const Vals& replacement) {
  const Vals sizes = x.sizes();
  return joined({sublist(sizes, 0, axis), replacement, sublist(sizes, axis + 1)});
}

Vals reduced_sizes(Val x, std::int64_t axis, bool keep_dim) {
  return sizes_with(x, axis, Vals(keep_dim && x.rank() > 0 ? 1 : 0, 1));
}

Val with_rank(Val x, std::int64_t rank) { return x.rank() < rank ? unsqueeze(x, axes_between(0, rank - x.rank())) : x; }

Val with_trailing_axes(Val x, std::int64_t rank) {
  return x.rank() < rank ? unsqueeze(x, axes_between(x.rank(), rank)) : x;
}

Ints axes_except(std::int64_t axis, std::int64_t rank) {
  Ints others = axes_between(0, rank);
  std::erase(others, axis);
  return others;
}

Val laid_along(Val vector, std::int64_t axis, std::int64_t rank) { return unsqueeze(vector, axes_except(axis, rank)); }

Val gather_elements(Val x, std::int64_t axis, Val index) { return op("GatherElements", {x, index}, {{"axis", axis}}); }

Val map_items(Val x, const std::function<Val(Val)>& change) {
  if (!x.is_list()) return change(x);
  Vals items = x.elements();
  for (Val& item : items) item = map_items(item, change);
  return items;
}

Val broadcast_to(Val x, const Vals& sizes) { return expand(x, sizes).assume_shape(sizes); }

Val unpermute(Val x, const Ints& order) {
  Ints inverse(order.size());
  for (std::int64_t axis = 0; axis < std::ssize(order); ++axis) inverse.at(order[axis]) = axis;
  return permute(x, inverse);
}

Val merge_axes(Val x, std::int64_t first, std::int64_t end) {
  if (end == first + 1) return x;
  const Vals sizes = x.sizes();
  const Vals before = sublist(sizes, 0, first);
  const Vals after = sublist(sizes, end);
  if (before.empty() && after.empty()) return flatten(x);
  if (before.size() + after.size() == 1) return op("Flatten", {x}, {{"axis", before.empty() ? end : first}});
  return reshape(x, joined({before, {product(sublist(sizes, first, end))}, after}));
}

Val pad_axis(Val x, std::int64_t axis, Val before, Val after, Val value) {
  Vals amounts(2 * static_cast<std::size_t>(x.rank() - axis), 0);
  amounts[amounts.size() - 2] = before;
  amounts.back() = after;
  return op("aten::constant_pad_nd", {x, amounts, value});
}

Vals per_axis(Val argument, std::int64_t count, Val fallback) {
  if (count < 1) decline("it has no spatial axes");
  Vals numbers = argument.elements();
  if (numbers.empty() && !fallback.is_none()) return per_axis(fallback, count);
  if (numbers.size() == 1) numbers.resize(count, Val(numbers[0]));
  if (std::ssize(numbers) != count) decline(fmt::format("{} does not fit {} spatial axes", argument, count));
  return numbers;
}

Results with_batch(Val x, std::int64_t spatial_rank, const std::function<Results(Val)>& apply) {
  if (x.rank() == spatial_rank + 2) return apply(x);
  if (x.rank() != spatial_rank + 1) decline(fmt::format("{} does not have {} spatial axes", x, spatial_rank));
  Results results = apply(unsqueeze(x, {0}));
  for (Val& result : results.values) result = squeeze(result, {0});
  return results;
}

Val along_axis(Val x, std::int64_t axis, std::int64_t rank) {
  return x.is_none() ? x : with_trailing_axes(x, rank - axis);
}

Val pad_spatial(Val x, const Vals& before, const Vals& after) {
  const Vals untouched(x.rank() - before.size(), 0);
  const Vals pads = joined({untouched, before, untouched, after});
  return all_are(pads, 0) ? x : op("Pad", {x, pads});
}

Val window_positions(Val starts, Val offsets) { return unsqueeze(starts, {1}) + offsets; }

bool all_constant(const Vals& numbers) { return std::ranges::all_of(numbers, &Val::is_constant); }

bool all_are(const Vals& numbers, double value) {
  return std::ranges::all_of(numbers, [&](Val number) { return number.is(value); });
}

}  // namespace suture

#include "passes/lower/aten/sizes.hpp"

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

Val laid_along(Val vector, std::int64_t axis, std::int64_t rank) {
  Ints others = axes_between(0, rank);
  std::erase(others, axis);
  return unsqueeze(vector, others);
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

}  // namespace suture

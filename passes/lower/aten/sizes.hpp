#pragma once

#include "rewrite/builder/shaping.hpp"

// Sizes and positions, as the lowerings that move data reckon with them. Axes here count from the front.
namespace suture {

/// Whether it holds at every size that the model may be run at.
bool known_equal(Val a, Val b);
bool known_nonnegative(Val number);

/// A position that may count from the end of an axis, as one that counts from its front.
Val from_front(Val position, Val size);
/// The sizes of `x`, with `replacement` in place of the size of `axis`.
Vals sizes_with(Val x, std::int64_t axis, const Vals& replacement);
/// The sizes of `x`, with 1 or nothing in place of the size of `axis`.
Vals reduced_sizes(Val x, std::int64_t axis, bool keep_dim);

/// Adds leading axes of size 1 until `x` has at least that rank.
Val with_rank(Val x, std::int64_t rank);
/// Adds trailing axes of size 1 until `x` has at least that rank.
Val with_trailing_axes(Val x, std::int64_t rank);
/// A 1-D tensor as one of that rank, whose other axes have size 1.
Val laid_along(Val vector, std::int64_t axis, std::int64_t rank);
/// As `expand`, where the result is known to have exactly these sizes.
Val broadcast_to(Val x, const Vals& sizes);
/// Undoes `permute(x, order)`.
Val unpermute(Val x, const Ints& order);
/// Makes one axis of `first`, ..., `end - 1`.
Val merge_axes(Val x, std::int64_t first, std::int64_t end);
/// Pads one axis with a constant. A negative amount crops.
Val pad_axis(Val x, std::int64_t axis, Val before, Val after, Val value = 0);

}  // namespace suture

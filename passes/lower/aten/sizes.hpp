#pragma once

#include <functional>

#include "rewrite/builder/shaping.hpp"
#include "rewrite/rule.hpp"

// Sizes and positions, for the lowerings that move data. Axes here count from the front.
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
/// GatherElements.
Val gather_elements(Val x, std::int64_t axis, Val index);
/// Applies `change` to `x`, or to each item if it is a list, at any depth.
Val map_items(Val x, const std::function<Val(Val)>& change);
/// All the axes of a tensor of that rank but one.
Ints axes_except(std::int64_t axis, std::int64_t rank);
/// Undoes `permute(x, order)`.
Val unpermute(Val x, const Ints& order);
/// Makes one axis of `first`, ..., `end - 1`.
Val merge_axes(Val x, std::int64_t first, std::int64_t end);
/// Pads one axis with a constant. A negative amount crops.
Val pad_axis(Val x, std::int64_t axis, Val before, Val after, Val value = 0);

// Images are [batch, channels, spatial axes...].

/// An argument such as `stride`, with one number for each of `count` axes. A single number stands for all of them,
/// and so does `fallback` if there is none.
Vals per_axis(Val argument, std::int64_t count, Val fallback = {});

/// Adds a batch axis to `x` if it has none, and removes it from the results of `apply`.
Results with_batch(Val x, std::int64_t spatial_rank, const std::function<Results(Val)>& apply);

/// Adds axes of size 1 to the end of `x`, so that its first axis broadcasts along `axis` of a tensor of rank `rank`.
Val along_axis(Val x, std::int64_t axis, std::int64_t rank);

/// Adds zeros before and after each spatial axis.
Val pad_spatial(Val x, const Vals& before, const Vals& after);

/// The matrix `starts[i] + offsets[j]`: where tap `j` of window `i` lies.
Val window_positions(Val starts, Val offsets);

bool all_constant(const Vals& numbers);
/// Whether every number is known to equal `value`.
bool all_are(const Vals& numbers, double value);

}  // namespace suture

#pragma once

#include "rewrite/rule.hpp"

// What the operators on images share: their tensors are [batch, channels, spatial axes...].
namespace suture {

/// An argument such as `stride`, with one number for each of `count` axes. A single number stands for all of them,
/// and so does `fallback` if there is none.
Vals per_axis(Val argument, std::int64_t count, Val fallback = {});

/// Gives `x` a batch axis if it has none, and takes that axis off what `apply` makes of it.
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

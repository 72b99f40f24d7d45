#pragma once

#include "rewrite/builder/build.hpp"

// The data movement that most rules need. Each builds nothing where it would change nothing. Axes may be negative.
namespace suture {

/// `sizes` is a list, in which -1 is worked out and 0 means 0.
Val reshape(Val x, const Vals& sizes);
Val flatten(Val x);
Val unsqueeze(Val x, const Ints& axes);
Val squeeze(Val x, const Ints& axes);
Val permute(Val x, const Ints& order);
/// Swaps two axes.
Val transpose(Val x, std::int64_t first, std::int64_t second);
Val move_axis(Val x, std::int64_t from, std::int64_t to);
/// Broadcasts `x` against `sizes`.
Val expand(Val x, const Vals& sizes);
/// Python's `x[start:stop:step]` along `axis`; None for an open end.
Val slice(Val x, std::int64_t axis, Val start, Val stop, Val step = 1);
/// ONNX's Gather: a number as `indices` drops the axis.
Val gather(Val x, std::int64_t axis, Val indices);
Val concat(const Vals& pieces, std::int64_t axis);
Val stack(const Vals& pieces, std::int64_t axis);

Val full(const Vals& sizes, Val value, DType dtype);
/// The int64 tensor 0, 1, ..., count - 1.
Val arange(Val count);
/// Applies `ReduceSum` or one of its kin. No axes means no reduction, unlike in ONNX.
Val reduce(std::string_view reduction, Val x, const Ints& axes, bool keep_dims = false);

/// The sizes that all of `tensors` broadcast to.
Vals broadcast_sizes(const Vals& tensors);
Val product(const Vals& numbers);
/// `first`, `first + 1`, ..., `end - 1`: a run of axes.
Ints axes_between(std::int64_t first, std::int64_t end);
/// The lists one after another.
Vals joined(std::initializer_list<Vals> lists);
/// `items[first:end]`, with Python's negative and clamped bounds.
Vals sublist(const Vals& items, std::int64_t first, std::int64_t end = INT64_MAX);

}  // namespace suture

// Operators on runs of neighbouring elements whose lengths are data.
#include <array>

#include "passes/lower/aten/scatter.hpp"
#include "passes/lower/aten/sizes.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

/// For each position below `length`, how many of the `offsets` along the last axis it has reached.
Val offsets_reached(Val offsets, Val length) {
  const std::int64_t axis = offsets.rank() - 1;
  const Val zeros = full(sizes_with(offsets, axis, {length + 1}), 0, DType::int64);
  const Val marks = scatter_combined(zeros, axis, offsets, full(offsets.sizes(), 1, DType::int64), Combine::sum);
  return op("CumSum", {slice(marks, axis, {}, length), axis}).assume_shape(sizes_with(offsets, axis, {length}));
}

/// 0, 1, 2, ..., each as many times as `repeats` says.
Val repeated_positions(Val repeats, Val output_size) {
  repeats = repeats.to(DType::int64);
  const Val total = output_size.is_none() ? reduce("ReduceSum", repeats, {0}).as_number() : output_size;
  return offsets_reached(op("CumSum", {repeats, 0}), total);
}

Results repeat_interleave(const Call& call) {
  const Val repeats = call["repeats"];
  if (call["self"].is_none()) return repeated_positions(repeats, call["output_size"]).to(repeats.dtype());
  const Val x = call["dim"].is_none() ? flatten(call["self"]) : call["self"];
  const std::int64_t axis = x.axis(call["dim"].value_or(0).integer());
  if (repeats.is(1)) return x;
  if (repeats.numel().is(1)) {
    const Val times = repeats.as_number();
    const Val copies = broadcast_to(unsqueeze(x, {axis + 1}), sizes_with(x, axis, {x.size(axis), times}));
    return merge_axes(copies, axis, axis + 2);
  }
  return gather(x, axis, repeated_positions(broadcast_to(repeats, {x.size(axis)}), call["output_size"]));
}

/// Returns the bags alone: the other results are only for the backward pass.
Results embedding_bag(const Call& call) {
  static constexpr std::array modes{Combine::sum, Combine::mean, Combine::max};
  const std::int64_t mode = call["mode"].integer();
  if (mode < 0 || mode >= std::ssize(modes)) decline("its mode is none of sum, mean and max");
  const Val weight = call["weight"];
  const Val indices = flatten(call["indices"]).to(DType::int64);
  const Val offsets = call["offsets"].to(DType::int64);
  const Val count = offsets.size(0) - (call["include_last_offset"].boolean() ? 1 : 0);

  Val rows = gather(weight, 0, indices);
  if (const Val scales = call["per_sample_weights"]; !scales.is_none()) rows = rows * unsqueeze(flatten(scales), {1});
  // Padding goes into an extra bag at the end.
  Val bags = offsets_reached(offsets, indices.size(0)) - 1;
  // To `_embedding_bag`, -1 means that there is none.
  if (const Val padding = call["padding_idx"];
      !padding.is_none() && (call.is("aten::embedding_bag") || !padding.is(-1))) {
    bags = where(indices == from_front(padding, weight.size(0)), count, bags);
  }
  const Val empty = full({count + 1, weight.size(1)}, 0, weight.dtype());
  return slice(scatter_slices(empty, 0, bags, rows, modes[mode], modes[mode] == Combine::sum), 0, {}, -1);
}

Results segment_reduce(const Call& call) {
  const Val x = call["data"];
  const std::int64_t axis = x.axis(call["axis"].integer());
  const Combine combine = combine_named(call["reduce"].text());
  if (call["offsets"].is_none() && call["lengths"].is_none()) decline("it has neither lengths nor offsets");
  const Val offsets = call["offsets"].is_none()
                          ? pad_axis(op("CumSum", {call["lengths"].to(DType::int64), axis}), axis, 1, 0)
                          : call["offsets"].to(DType::int64);

  // What lies before the first offset or after the last goes into an extra segment at either end.
  const Val segments = broadcast_to(with_trailing_axes(offsets_reached(offsets, x.size(axis)), x.rank()), x.sizes());
  const Val initial = call["initial"].value_or(neutral_element(combine, x.dtype()));
  const Val start = full(sizes_with(x, axis, {offsets.size(axis) + 1}), initial, x.dtype());
  const Val combined = scatter_combined(start, axis, segments, x, combine == Combine::mean ? Combine::sum : combine);
  const Val result = slice(combined, axis, 1, -1);
  if (combine != Combine::mean) return result;
  // An empty segment has the initial value, or else 0 / 0.
  Val lengths = slice(offsets, axis, 1, {}) - slice(offsets, axis, {}, -1);
  if (!call["initial"].is_none()) lengths = maximum(lengths, 1);
  return result / with_trailing_axes(lengths, x.rank()).to(x.dtype());
}

const BuiltInRules rules{Phase::lower,
                         {{"aten::repeat_interleave", repeat_interleave},
                          {"aten::embedding_bag", embedding_bag},
                          {"aten::_embedding_bag", embedding_bag},
                          {"aten::_embedding_bag_forward_only", embedding_bag},
                          {"aten::segment_reduce", segment_reduce}}};

}  // namespace
}  // namespace suture

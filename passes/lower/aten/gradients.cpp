// The gradients of convolution, average pooling and resizing. gradients.rules has the other gradients.

#include <functional>

#include "passes/lower/aten/sizes.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

/// The part of each spatial axis of `x` that has the size of `like` there.
Val cropped(Val x, const Vals& starts, Val like) {
  for (int axis = 2; axis < x.rank(); ++axis) x = slice(x, axis, starts[axis - 2], starts[axis - 2] + like.size(axis));
  return x.assume_shape(like.sizes());
}

Results convolution(const Call& call) {
  const Val g = call["grad_output"];
  const Val x = call["input"];
  const Val weight = call["weight"];
  const Val groups = call["groups"];
  const int rank = x.rank() - 2;
  const Vals stride = per_axis(call["stride"], rank);
  const Vals padding = per_axis(call["padding"], rank);
  const Vals dilation = per_axis(call["dilation"], rank);
  const Vals zeros(rank, 0);
  const bool is_transposed = call["transposed"].boolean();
  const Vals wanted = call["output_mask"].elements();
  Vals results(3);
  if (wanted.at(0).boolean() && is_transposed) {
    results[0] =
        cropped(op("aten::convolution", {g, weight, {}, stride, padding, dilation, false, zeros, groups}), zeros, x);
  } else if (wanted[0].boolean()) {
    // The last elements of the input may lie beyond the last window.
    Vals extra;
    for (const Val step : stride) extra.push_back(step - 1);
    results[0] =
        cropped(op("aten::convolution", {g, weight, {}, stride, zeros, dilation, true, extra, groups}), padding, x);
  }
  if (wanted.at(1).boolean()) {
    // The batch takes the place of the channels, and the other side of the layer that of the kernel.
    const Val wide = is_transposed ? g : x;
    const Val by_group = op("aten::unflatten", {wide, 1, list({groups, weight.size(1)})});
    const Val images = merge_axes(transpose(by_group, 0, 2), 1, 3);
    const Val kernel = transpose(is_transposed ? x : g, 0, 1);
    const Val sums = op("aten::convolution", {images, kernel, {}, dilation, padding, stride, false, zeros, groups});
    results[1] = cropped(transpose(sums, 0, 1), zeros, weight);
  }
  if (wanted.at(2).boolean()) results[2] = reduce("ReduceSum", g, axes_except(1, g.rank()));
  return Results::of(results);
}

/// Applies an operator along the last axis of `lines`, as it does along one spatial axis, to give `count` elements.
using AlongAxis = std::function<Val(const Call&, int axis, int rank, Val lines, Val count)>;

/// The gradient of an operator that is linear along each spatial axis. Applied to the identity, it gives its matrix.
Rule separable(std::string name, int rank, const AlongAxis& forward) {
  return {std::move(name), [=](const Call& call) -> Results {
            Val g = call["grad_output"];
            const Vals sizes = call["self"].is_none() ? call["input_size"].elements() : call["self"].sizes();
            for (int axis = 0; axis < rank; ++axis) {
              const Val indices = arange(sizes.at(sizes.size() - rank + axis));
              const Val identity = (unsqueeze(indices, {0, 2}) == indices).to(g.dtype());
              const Val matrix = squeeze(forward(call, axis, rank, identity, g.size(axis - rank)), {0});
              g = move_axis(op("MatMul", {move_axis(g, axis - rank, -1), transpose(matrix, 0, 1)}), -1, axis - rank);
            }
            return g;
          }};
}

Val average_pool(const Call& call, int axis, int rank, Val lines, Val /*count*/) {
  if (!call["divisor_override"].is_none()) decline("it overrides the divisor");
  const Val kernel = per_axis(call["kernel_size"], rank)[axis];
  return op("aten::avg_pool1d", {lines, kernel, per_axis(call["stride"], rank, kernel)[axis],
                                 per_axis(call["padding"], rank)[axis], call["ceil_mode"], call["count_include_pad"]});
}

Val adaptive_pool(const Call& /*call*/, int /*axis*/, int /*rank*/, Val lines, Val count) {
  return op("aten::adaptive_avg_pool1d", {lines, list({count})});
}

/// The scales are the last arguments.
Val scale_of(const Call& call, int axis, int rank) { return call[call.arguments.size() - rank + axis]; }

Val nearest(const Call& call, int axis, int rank, Val lines, Val count) {
  return op("aten::upsample_nearest1d", {lines, list({count}), scale_of(call, axis, rank)});
}

Val linear(const Call& call, int axis, int rank, Val lines, Val count) {
  return op("aten::upsample_linear1d", {lines, list({count}), call["align_corners"], scale_of(call, axis, rank)});
}

const BuiltInRules rules{Phase::lower,
                         {{"aten::convolution_backward", convolution},
                          separable("aten::avg_pool2d_backward", 2, average_pool),
                          separable("aten::avg_pool3d_backward", 3, average_pool),
                          separable("aten::_adaptive_avg_pool2d_backward", 2, adaptive_pool),
                          separable("aten::_adaptive_avg_pool3d_backward", 3, adaptive_pool),
                          separable("aten::upsample_nearest1d_backward", 1, nearest),
                          separable("aten::upsample_nearest2d_backward", 2, nearest),
                          separable("aten::upsample_nearest3d_backward", 3, nearest),
                          separable("aten::upsample_linear1d_backward", 1, linear),
                          separable("aten::upsample_bilinear2d_backward", 2, linear),
                          separable("aten::upsample_trilinear3d_backward", 3, linear)}};

}  // namespace
}  // namespace suture

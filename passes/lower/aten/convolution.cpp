// Convolutions, and the operators that cut an image into patches and put it together again.
#include <fmt/format.h>

#include "passes/lower/aten/sizes.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

/// `name` is Conv or ConvTranspose. Attributes that are at their defaults are spelled out, as most runtimes expect.
Val convolve(std::string_view name, Val x, const Call& call, const Vals& pads, Keywords attributes = {}) {
  const Val weight = call["weight"];
  const Vals kernel = sublist(weight.sizes(), 2);
  if (all_constant(kernel)) attributes.push_back({"kernel_shape", kernel});
  attributes.push_back({"strides", per_axis(call["stride"], std::ssize(kernel))});
  attributes.push_back({"dilations", per_axis(call["dilation"], std::ssize(kernel))});
  attributes.push_back({"pads", pads});
  attributes.push_back({"group", call["groups"].integer()});
  return op(name, {x, weight.to(x.dtype()), call["bias"].to(x.dtype())}, attributes);
}

Val padded_convolution(Val x, const Call& call, const Vals& before, const Vals& after) {
  const Vals pads = joined({before, after});
  if (all_constant(pads)) return convolve("Conv", x, call, pads);
  return convolve("Conv", pad_spatial(x, before, after), call, Vals(pads.size(), 0));
}

/// ONNX wants `output_padding` below the stride, so each whole stride of it becomes one more input element.
Val transposed_convolution(Val x, const Call& call, const Vals& padding) {
  const auto rank = std::ssize(padding);
  const Vals strides = per_axis(call["stride"], rank);
  Vals extra = per_axis(call["output_padding"], rank);
  Vals whole_strides;
  for (std::int64_t axis = 0; axis < rank; ++axis) {
    whole_strides.push_back(floor_div(extra[axis], strides[axis]));
    extra[axis] = floor_mod(extra[axis], strides[axis]);
  }
  return convolve("ConvTranspose", pad_spatial(x, Vals(rank, 0), whole_strides), call, joined({padding, padding}),
                  {{"output_padding", all_are(extra, 0) ? Val() : Val(extra)}});
}

Results convolution(const Call& call) {
  const int rank = call["weight"].rank() - 2;
  const Vals padding = per_axis(call["padding"], rank);
  return with_batch(call["input"], rank, [&](Val x) {
    return call["transposed"].boolean() ? transposed_convolution(x, call, padding)
                                        : padded_convolution(x, call, padding, padding);
  });
}

/// Padding by name. "same" implies a stride of 1, and puts the odd element at the end.
Results convolution_mode(const Call& call) {
  const Val weight = call["weight"];
  const int rank = weight.rank() - 2;
  const std::string& mode = call["padding"].text();
  if (mode != "same" && mode != "valid") decline(fmt::format("padding '{}' is neither 'same' nor 'valid'", mode));
  const Vals dilation = per_axis(call["dilation"], rank);
  Vals before, after;
  for (int axis = 0; axis < rank; ++axis) {
    const Val total = mode == "same" ? (weight.size(axis + 2) - 1) * dilation[axis] : Val(0);
    before.push_back(floor_div(total, 2));
    after.push_back(total - before.back());
  }
  return with_batch(call["input"], rank, [&](Val x) { return padded_convolution(x, call, before, after); });
}

struct Patches {
  explicit Patches(const Call& call)
      : kernel(per_axis(call["kernel_size"], 2)),
        dilation(per_axis(call["dilation"], 2)),
        padding(per_axis(call["padding"], 2)),
        stride(per_axis(call["stride"], 2)) {}

  /// How many fit along an axis of this size, before padding.
  Val count(int axis, Val size) const {
    return floor_div(size + padding[axis] * 2 - (kernel[axis] - 1) * dilation[axis] - 1, stride[axis]) + 1;
  }

  Vals kernel, dilation, padding, stride;
};

Results im2col(const Call& call) {
  const Patches patches(call);
  return with_batch(call["self"], 2, [&](Val x) {
    Val taps = pad_spatial(x, patches.padding, patches.padding);
    Val count = 1;
    for (const int axis : {1, 0}) {
      const Val along = patches.count(axis, x.size(axis + 2));
      const Val offsets = arange(patches.kernel[axis]) * patches.dilation[axis];
      taps = gather(taps, axis + 2, window_positions(offsets, arange(along) * patches.stride[axis]));
      count = count * along;
    }
    return reshape(permute(taps, {0, 1, 2, 4, 3, 5}), {x.size(0), x.size(1) * product(patches.kernel), count});
  });
}

Results col2im(const Call& call) {
  const Patches patches(call);
  const Vals image = per_axis(call["output_size"], 2);
  const Keywords attributes{{"dilations", patches.dilation},
                            {"pads", joined({patches.padding, patches.padding})},
                            {"strides", patches.stride}};
  return with_batch(call["self"], 1, [&](Val x) {
    const Val channels = floor_div(x.size(1), product(patches.kernel));
    return op("Col2Im", {x, image, patches.kernel}, attributes).assume_shape({x.size(0), channels, image[0], image[1]});
  });
}

const BuiltInRules rules{Phase::lower,
                         {{"aten::convolution", convolution},
                          {"aten::_convolution_mode", convolution_mode},
                          {"aten::im2col", im2col},
                          {"aten::col2im", col2im}}};

}  // namespace
}  // namespace suture

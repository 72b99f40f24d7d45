#pragma once

#include <algorithm>
#include <string>

#include "rewrite/rule.hpp"

namespace suture {

/// The sliding windows of a pooling or a convolution, with the defaults of its attributes filled in. `index` counts
/// the spatial axes, and `size` is the size of that axis.
struct Windows {
  Ints kernel;
  Ints strides;
  Ints dilations;
  /// Before each axis, and then after each.
  Ints pads;
  std::string auto_pad;
  bool ceil_mode;

  explicit Windows(const Call& call) : Windows(call, call["kernel_shape"].integers()) {}
  Windows(const Call& call, Ints kernel_shape)
      : kernel(std::move(kernel_shape)),
        strides(call["strides"].value_or(Ints(kernel.size(), 1)).integers()),
        dilations(call["dilations"].value_or(Ints(kernel.size(), 1)).integers()),
        pads(call["pads"].value_or(Ints(2 * kernel.size(), 0)).integers()),
        auto_pad(call["auto_pad"].value_or("NOTSET").text()),
        ceil_mode(call["ceil_mode"].is(1)) {
    const bool agree = strides.size() == kernel.size() && dilations.size() == kernel.size() &&
                       pads.size() == 2 * kernel.size() &&
                       std::ranges::all_of(strides, [](auto each) { return each > 0; });
    if (!agree) decline("its strides, dilations or pads do not match its kernel");
    if (auto_pad == "VALID") std::ranges::fill(pads, 0);
  }
  /// Those of a convolution, whose weights have the kernel's shape.
  static Windows of_weights(const Call& call) {
    Ints kernel;
    for (int axis = 2; axis < call["W"].rank(); ++axis) kernel.push_back(call["W"].fixed_dim(axis));
    return {call, kernel};
  }

  std::int64_t rank() const { return std::ssize(kernel); }
  std::int64_t extent(std::int64_t index) const { return (dilations[index] * (kernel[index] - 1)) + 1; }
  bool keeps_size() const { return auto_pad.starts_with("SAME"); }

  /// The number of windows.
  Val count(Val size, std::int64_t index) const {
    if (keeps_size()) return ceil_div(size, strides[index]);
    const Val room = size + (pads[index] + pads[index + rank()] - extent(index));
    if (ceil_mode) return minimum(ceil_div(room, strides[index]) + 1, ceil_div(size + pads[index], strides[index]));
    // ONNX divides toward zero.
    return (room.is_constant() ? Val(room.integer() / strides[index]) : floor_div(room, strides[index])) + 1;
  }

  /// The length that `count` windows cover.
  Val span(Val count, std::int64_t index) const { return ((count - 1) * strides[index]) + extent(index); }

  /// The part of an automatic padding that goes before the input.
  Val leading_half(Val total) const { return floor_div(maximum(total, 0) + (auto_pad == "SAME_UPPER" ? 0 : 1), 2); }

  Val padding_before(Val size, std::int64_t index) const {
    return keeps_size() ? leading_half(span(count(size, index), index) - size) : Val(pads[index]);
  }

  /// How far the last window reaches past the end of the input.
  Val overhang(Val size, std::int64_t index) const {
    return span(count(size, index), index) - padding_before(size, index) - size;
  }

  /// For each axis of `x`, the padding to add at the end so that the same windows fit without `ceil_mode`.
  Ints extra_padding(Val x) const {
    Ints extra(rank(), 0);
    for (std::int64_t index = 0; index < rank() && !keeps_size(); ++index) {
      const std::int64_t after = pads[index + rank()];
      if (const auto size = x.has_rank() ? x.dim(index + 2).constant() : std::nullopt) {
        extra[index] = std::max<std::int64_t>(overhang(*size, index).integer() - after, 0);
      } else if (ceil_mode) {
        extra[index] = std::max<std::int64_t>(std::min(strides[index], extent(index) - after) - 1, 0);
      }
    }
    return extra;
  }
};

/// Ends a convolution. `columns` holds [batch, channels, kernel..., outputs...] in that order, in any shape.
Val multiply_columns(const Call& call, Val columns, const Vals& outputs);

}  // namespace suture

#pragma once

#include <algorithm>

#include "rewrite/rule.hpp"

namespace suture {

/// The sliding windows of a pooling or a convolution, with the defaults of its attributes filled in.
struct Windows {
  Ints kernel;
  Ints strides;
  Ints dilations;
  /// Before each axis, and then after each.
  Ints pads;
  bool ceil_mode;

  explicit Windows(const Call& call) : Windows(call, call["kernel_shape"].integers()) {}
  Windows(const Call& call, Ints kernel_shape)
      : kernel(std::move(kernel_shape)),
        strides(call["strides"].value_or(Ints(kernel.size(), 1)).integers()),
        dilations(call["dilations"].value_or(Ints(kernel.size(), 1)).integers()),
        pads(call["pads"].value_or(Ints(2 * kernel.size(), 0)).integers()),
        ceil_mode(call["ceil_mode"].is(1)) {
    const bool fit = strides.size() == kernel.size() && dilations.size() == kernel.size() &&
                     pads.size() == 2 * kernel.size() &&
                     std::ranges::all_of(strides, [](auto each) { return each > 0; });
    if (!fit) decline("its strides, dilations or pads do not fit its kernel");
  }

  std::int64_t rank() const { return std::ssize(kernel); }
  std::int64_t extent(std::int64_t index) const { return (dilations[index] * (kernel[index] - 1)) + 1; }

  /// How many there are along a spatial axis of this size.
  Val count(Val size, std::int64_t index) const {
    const Val room = size + (pads[index] + pads[index + rank()] - extent(index));
    if (!ceil_mode) return floor_div(room, strides[index]) + 1;
    return minimum(ceil_div(room, strides[index]) + 1, ceil_div(size + pads[index], strides[index]));
  }

  /// How far the last one reaches past the end of a spatial axis of `x`, if that is known.
  std::optional<std::int64_t> overhang(Val x, std::int64_t index) const {
    const auto size = x.dim(index + 2).constant();
    if (!size) return std::nullopt;
    return ((count(*size, index).integer() - 1) * strides[index]) + extent(index) - pads[index] - *size;
  }
};

}  // namespace suture

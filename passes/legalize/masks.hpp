#pragma once

#include "rewrite/builder/promotion.hpp"
#include "rewrite/builder/shaping.hpp"

namespace suture {

/// Whether each query sees a key, with a last axis of size 1. A bool mask hides a key with false, and a floating one
/// with minus infinity. In several runtimes ReduceMax never gives that, so no infinity is reduced.
inline Val any_visible(Val mask) {
  const Val visible = mask.dtype() == DType::boolean ? mask : !(mask < -float_limits(mask.dtype()).max);
  return reduce("ReduceMax", visible.to(DType::float32), {-1}, true).to(DType::boolean);
}

}  // namespace suture

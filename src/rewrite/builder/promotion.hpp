#pragma once

#include "rewrite/builder/val.hpp"

// PyTorch's type promotion.
namespace suture {

enum class Promotion : std::uint8_t {
  common,    ///< `torch.result_type`.
  floating,  ///< The same, but bool and integers become float32.
  precise,   ///< As `floating`, but float16 and bfloat16 compute in float32.
  summing,   ///< The same as `common`, but bool and integers become int64.
};

/// `torch.promote_types`.
DType promote_types(DType a, DType b);
/// The dtype to compute in. None is passed over, and a list counts as its items.
DType result_type(const Vals& operands, Promotion policy = Promotion::common);
/// The operands as tensors of their `result_type`. None stays None.
Vals promote(const Vals& operands, Promotion policy = Promotion::common);
/// float32 for float16 and bfloat16, which are too coarse to compute in; any other dtype is kept.
DType compute_dtype(DType dtype);
/// `x` in its `compute_dtype`. None stays None.
Val widened(Val x);

/// The extremes of a dtype, as 0-d tensors: infinities for floating types.
Val lowest(DType dtype);
Val highest(DType dtype);
/// `torch.finfo`.
struct FloatLimits {
  double max;
  double tiny;
  double epsilon;
};
FloatLimits float_limits(DType dtype);

}  // namespace suture

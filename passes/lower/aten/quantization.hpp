#pragma once

#include "rewrite/builder/build.hpp"

namespace suture {

/// How integers stand for reals: `(integer - zero_point) * scale`.
struct Quantization {
  /// With an axis, `scale` and `zero_point` have an element for each index along it. `zero_point` may be None.
  Quantization(Val scale, Val zero_point, DType dtype, Val axis = {});

  Val quantize(Val reals) const;
  /// The same, to integers from `low` to `high`.
  Val quantize(Val reals, Val low, Val high) const;
  Val dequantize(Val integers) const;
  /// The same without DequantizeLinear.
  Val dequantize_by_arithmetic(Val integers) const;

  Val scale;
  /// Has the dtype of the integers.
  Val zero_point;
  Val axis;
};

/// The uint8 quantization that spans the values of `x`, or half of that range of integers.
Quantization dynamic_quantization(Val x, bool reduce_range);

/// A tensor of one of PyTorch's quantized dtypes. Rules hand it on as a record.
struct Quantized {
  /// Declines if `record` is not one.
  static Quantized of(Val record);
  static bool is(Val record);
  static Quantized from_reals(Val reals, const Quantization& quantization);

  Val record() const;
  Val reals() const { return quantization.dequantize(integers); }

  Val integers;
  Quantization quantization;
};

/// Dequantizes a quantized tensor, or those in a list. Anything else stays as it is.
Val reals_of(Val x);

}  // namespace suture

#pragma once

#include <optional>
#include <string>

#include "ir/tensor.hpp"
#include "suture/verify.hpp"

namespace suture::verification {

/// Compares tensors. Integers must be equal, and so must NaNs and infinities. Another element passes if it is off by
/// at most `atol + rtol * (|expected| + typical)`, where `typical` is the median magnitude in the expected tensor: an
/// element that is small because its terms cancel still has the rounding errors of its neighbours.
class Comparison {
 public:
  /// `precision` is the narrowest floating dtype that the original computes in, as far as is known.
  Comparison(const VerifyOptions& options, DType precision, bool is_recast)
      : rtol_(options.rtol), atol_(options.atol), precision_(precision), is_recast_(is_recast) {}

  /// How they differ, as in `is float32[2], not float32[3]`; nothing if they agree.
  std::optional<std::string> type_difference(const Tensor& got, const Tensor& expected) const;
  /// The same for the types and the elements.
  std::optional<std::string> difference(const Tensor& got, const Tensor& expected);
  /// Whether any element is finite and larger than `atol`. If none is, agreement says little.
  bool exceeds_atol(const Tensor& tensor) const;
  /// One that lets through all but gross differences.
  Comparison coarse() const;
  /// Among the elements that agreed.
  double largest_error() const { return largest_error_; }

 private:
  std::optional<double> rtol_;
  std::optional<double> atol_;
  DType precision_;
  bool is_recast_;
  double largest_error_ = 0;
};

/// The one that rounds more coarsely. A dtype that is not floating does not round.
DType narrower(DType a, DType b);
/// Whether no element is NaN or infinite.
bool is_finite(const Tensor& tensor);
/// Whether it has elements, and all are NaN.
bool is_all_nan(const Tensor& tensor);

}  // namespace suture::verification

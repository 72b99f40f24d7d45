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
  std::optional<std::string> difference(const Tensor& got, const Tensor& expected) const;
  /// Whether the user has set `atol`, or either tolerance.
  bool has_given_atol() const { return atol_.has_value(); }
  bool has_given_tolerance() const { return atol_ || rtol_; }
  double atol_for(DType dtype) const;
  Comparison with_atol(double atol) const;
  /// For a runtime that is less exact than its dtypes. Tolerances that the user has set stay.
  Comparison with_least_rtol(double rtol) const;
  /// One that lets through all but gross differences.
  Comparison coarse() const;

 private:
  std::optional<double> rtol_;
  std::optional<double> atol_;
  DType precision_;
  bool is_recast_;
  double least_rtol_ = 0;
};

/// Errors relative to `|expected| + typical`, as in a Comparison. They are infinite unless NaNs and infinities agree.
struct Deviation {
  double largest = 0;
  double rms = 0;
};
Deviation deviation(const Tensor& got, const Tensor& expected);
/// The largest error, not relative. It is infinite in the same cases.
double largest_difference(const Tensor& got, const Tensor& expected);

/// The one that rounds more coarsely. A dtype that is not floating does not round.
DType narrower(DType a, DType b);
/// Whether no element is NaN or infinite.
bool is_finite(const Tensor& tensor);
/// Of its finite elements; -1 if it has none.
double largest_magnitude(const Tensor& tensor);
/// Whether it has elements, and all are NaN.
bool is_all_nan(const Tensor& tensor);

}  // namespace suture::verification

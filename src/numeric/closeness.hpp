#pragma once

#include <cstddef>
#include <span>

namespace suture::numeric {

/// Sums that tell how close some numbers are to the right ones. Infinities and NaNs that agree are left out, and any
/// other makes the results NaN.
class Closeness {
 public:
  void add(std::span<const float> got, std::span<const float> expected);
  /// 1 if both are all zero, and 0 if only one is.
  double cosine() const;
  /// The norm of the difference over that of the right numbers.
  double relative_error() const;

 private:
  double product_ = 0;
  double got_squares_ = 0;
  double expected_squares_ = 0;
  double error_squares_ = 0;
};

/// Sums over rows of scores, each of which stands for a choice among classes or tokens.
struct Choices {
  /// Rows that are not negative and sum to 1 are probabilities. Any others are logits.
  void add(std::span<const float> got, std::span<const float> expected, std::size_t width);

  double rows = 0;
  /// The rows whose highest score is at the right place.
  double agreeing = 0;
  /// Kullback-Leibler, of the distribution that was got from the right one.
  double divergence = 0;
};

}  // namespace suture::numeric

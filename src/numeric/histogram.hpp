#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace suture::numeric {

/// 256 evenly spaced levels, one of which is 0.
struct Levels {
  float scale;
  /// The number of the level that is 0.
  int zero_point;
};

/// Counts floats by their sign, their exponent and their first five digits, so it need not know their range beforehand.
class Histogram {
 public:
  void add(std::span<const float> numbers);
  bool is_finite() const;
  /// The levels with the least squared error, which may clip rare extremes. With `is_symmetric`, 0 is level 128.
  Levels best_levels(bool is_symmetric) const;
  /// The levels that clip nothing, even of numbers that are a quarter larger.
  Levels roomy_levels(bool is_symmetric) const;
  /// The mean absolute error of rounding to these levels, as a share of the mean absolute value.
  double relative_error(Levels levels) const;

 private:
  static constexpr unsigned dropped_bits = 18;

  struct Bin {
    double middle;
    double count;
  };
  /// Those that are not empty, without the zeros, which are never rounded.
  std::vector<Bin> bins() const;

  std::vector<std::uint64_t> counts_ = std::vector<std::uint64_t>(1U << (32 - dropped_bits));
  float lowest_ = 0;
  float highest_ = 0;
};

}  // namespace suture::numeric

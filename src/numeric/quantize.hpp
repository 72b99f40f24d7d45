#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "numeric/lanes.hpp"
#include "numeric/moments.hpp"

namespace suture::numeric {

/// The integers that stand for a weight. An element is `(code - zero_point) * scale`.
struct Scheme {
  /// The range of the codes. Without zero points, a range such as -8 to 7 is used in full by giving some scales a
  /// negative sign.
  int lowest;
  int highest;
  bool has_zero_point;
  /// How many neighbours in a row share a scale.
  std::size_t block_size;
  /// What the dtype of the scales can hold: its binary digits, and its smallest positive number.
  int scale_digits = 24;
  float smallest_scale = 1e-30F;
};

/// What is known of the layer that reads a weight. Each part may be missing.
struct Guidance {
  /// For each column, the mean square of the input that it is multiplied by, up to a common factor.
  std::span<const float> importance;
  const ErrorFeedback* feedback = nullptr;
  /// For each row of the whole matrix, a scale below which it must not go.
  std::span<const float> scale_floors;
};

/// One byte for each code and each zero point, row by row.
struct QuantizedMatrix {
  std::size_t rows = 0;
  std::string codes;
  std::vector<float> scales;
  std::string zero_points;
};

/// Appends `rows`, which must be finite, to `result`.
void quantize_rows(const MatrixView& rows, const Scheme& scheme, const Guidance& guidance, QuantizedMatrix& result);

/// The largest absolute value. It is not finite if an element is not.
float largest_magnitude(std::span<const float> numbers);

/// Each takes one byte for each element of a matrix with that many columns.
std::string transposed_bytes(const std::string& bytes, std::size_t columns);
/// Fills each row up with zeros.
std::string padded_rows(std::string bytes, std::size_t columns, std::size_t new_columns);
/// Adds `offset` to each byte, modulo 256.
std::string shifted_bytes(std::string bytes, int offset);
/// Two elements in each byte, the first in the low half.
std::string packed_nibbles(std::string bytes);

}  // namespace suture::numeric

#include "numeric/lanes.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>

namespace suture::numeric {

bool are_equal(const MatrixView& a, const MatrixView& b) {
  const auto bits = [](const Lanes& lanes) { return std::bit_cast<std::array<std::uint32_t, lane_count>>(lanes); };
  for (std::size_t first = 0; first < a.rows; first += lane_count) {
    if (!std::ranges::equal(lanes_of(a, first), lanes_of(b, first), {}, bits, bits)) return false;
  }
  return true;
}

void add_column_squares(const MatrixView& matrix, std::span<float> sums) {
  for (std::size_t row = 0; row < matrix.rows; ++row) {
    for (std::size_t column = 0; column < matrix.columns; ++column)
      sums[column] += matrix.at(row, column) * matrix.at(row, column);
  }
}

std::vector<Lanes> lanes_of(const MatrixView& matrix, std::size_t first) {
  std::vector<Lanes> columns(matrix.columns);
  const std::size_t count = std::min(lane_count, matrix.rows - first);
  for (std::size_t column = 0; column < matrix.columns; ++column) {
    for (std::size_t lane = 0; lane < count; ++lane) columns[column][lane] = matrix.at(first + lane, column);
  }
  return columns;
}

SUTURE_VECTORIZED Lanes weighted_sum(std::span<const Lanes> terms, const float* factors, std::size_t step) {
  // The compiler keeps the sum in registers only if it is told of the vectors.
  using Vector = float __attribute__((vector_size(32), may_alias));
  constexpr std::size_t count = sizeof(Lanes) / sizeof(Vector);
  Vector sum[count]{};  // NOLINT(*-avoid-c-arrays): a template argument would lose the attributes.
  for (std::size_t index = 0; index < terms.size(); ++index) {
    const auto* term = reinterpret_cast<const Vector*>(terms[index].data());
    for (std::size_t part = 0; part < count; ++part) sum[part] += factors[index * step] * term[part];
  }
  return std::bit_cast<Lanes>(sum);
}

}  // namespace suture::numeric

#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

// The loops of this folder work on 64 rows of a matrix at once, so that the compiler turns them into vector code.

#ifdef __x86_64__
/// Compiles a function for AVX2 as well. Both versions give the same bits.
#define SUTURE_VECTORIZED __attribute__((target_clones("avx2", "default")))
#else
#define SUTURE_VECTORIZED
#endif

namespace suture::numeric {

inline constexpr std::size_t lane_count = 64;

/// One number for each of 64 rows.
struct alignas(64) Lanes : std::array<float, lane_count> {};

/// A matrix that someone else owns. Steps count elements.
struct MatrixView {
  const float* data;
  std::size_t rows;
  std::size_t columns;
  std::size_t row_step = columns;
  std::size_t column_step = 1;

  float at(std::size_t row, std::size_t column) const { return data[(row * row_step) + (column * column_step)]; }
  MatrixView transposed() const { return {data, columns, rows, column_step, row_step}; }
};

/// Both must have the same size.
bool are_equal(const MatrixView& a, const MatrixView& b);
/// Adds the sum of the squares in each column to `sums`.
void add_column_squares(const MatrixView& matrix, std::span<float> sums);

/// The 64 rows from `first` on, column by column. Rows past the end are zero.
std::vector<Lanes> lanes_of(const MatrixView& matrix, std::size_t first);

/// The sum of `terms[k] * factors[k * step]`.
Lanes weighted_sum(std::span<const Lanes> terms, const float* factors, std::size_t step = 1);

}  // namespace suture::numeric

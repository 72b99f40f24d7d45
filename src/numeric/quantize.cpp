#include "numeric/quantize.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace suture::numeric {
namespace {

/// The levels of one block in each of 64 rows.
struct Grid {
  Lanes scale;
  Lanes zero_point;
};

/// Rounds a number between `low` and `high`, half to even. Unlike std::rint, it needs no special instruction.
inline float nearest(float number, float low, float high) {
  constexpr float shift = 0x1.8p23F;
  const float above = number > low ? number : low;
  return ((above < high ? above : high) + shift) - shift;
}

struct Extremes {
  Lanes low{};
  Lanes high{};
};

/// They include 0, which must be a level.
SUTURE_VECTORIZED Extremes extremes_of(std::span<const Lanes> block) {
  Extremes found;
  for (const Lanes& column : block) {
    for (std::size_t lane = 0; lane < lane_count; ++lane) {
      found.low[lane] = column[lane] < found.low[lane] ? column[lane] : found.low[lane];
      found.high[lane] = column[lane] > found.high[lane] ? column[lane] : found.high[lane];
    }
  }
  return found;
}

/// The grid on which the extremes lie `beyond` steps outside the codes.
SUTURE_VECTORIZED Grid spanning(const Extremes& extremes, float beyond, Scheme scheme) {
  const auto lowest = static_cast<float>(scheme.lowest);
  const auto highest = static_cast<float>(scheme.highest);
  Grid grid{};
  for (std::size_t lane = 0; lane < lane_count; ++lane) {
    const float low = extremes.low[lane];
    const float high = extremes.high[lane];
    const float steps = highest - lowest + beyond;
    const float reach = (high > -low ? high : -low) / (beyond - lowest);
    const float size = scheme.has_zero_point ? (high / steps) - (low / steps) : reach;
    grid.scale[lane] = size > scheme.smallest_scale ? size : scheme.smallest_scale;
  }
  if (scheme.has_zero_point) {
    for (std::size_t lane = 0; lane < lane_count; ++lane) {
      const float middle = (extremes.low[lane] + extremes.high[lane]) / grid.scale[lane];
      grid.zero_point[lane] = nearest((lowest + highest - middle) / 2, lowest, highest);
    }
  } else if (-lowest > highest) {
    for (std::size_t lane = 0; lane < lane_count; ++lane)
      grid.scale[lane] *= extremes.high[lane] > -extremes.low[lane] ? -1.0F : 1.0F;
  }
  return grid;
}

/// How much the error of each element counts. Large elements count more, as training has made them large for a reason.
SUTURE_VECTORIZED void weigh(std::span<const Lanes> block, const float* importance, std::vector<Lanes>& weights) {
  Lanes inverse_mean{};
  for (const Lanes& column : block) {
    for (std::size_t lane = 0; lane < lane_count; ++lane) inverse_mean[lane] += column[lane] * column[lane];
  }
  for (float& sum : inverse_mean) sum = static_cast<float>(block.size()) / (sum + 1e-30F);
  weights.resize(block.size());
  for (std::size_t index = 0; index < block.size(); ++index) {
    const Lanes column = block[index];
    const float share = importance[index];
    for (std::size_t lane = 0; lane < lane_count; ++lane)
      weights[index][lane] = share * (1 + (column[lane] * column[lane] * inverse_mean[lane]));
  }
}

/// Rounds the block on the grid, and moves the scale to where those codes fit best. Returns the weighted squared error.
SUTURE_VECTORIZED Lanes refit(Grid& grid, std::span<const Lanes> block, std::span<const Lanes> weights, Scheme scheme) {
  Lanes inverse;
  Lanes low;
  Lanes high;
  for (std::size_t lane = 0; lane < lane_count; ++lane) {
    inverse[lane] = 1 / grid.scale[lane];
    low[lane] = static_cast<float>(scheme.lowest) - grid.zero_point[lane];
    high[lane] = static_cast<float>(scheme.highest) - grid.zero_point[lane];
  }
  Lanes error{};
  Lanes cross{};
  Lanes squares{};
  for (std::size_t index = 0; index < block.size(); ++index) {
    for (std::size_t lane = 0; lane < lane_count; ++lane) {
      const float exact = block[index][lane] * inverse[lane];
      const float level = nearest(exact, low[lane], high[lane]);
      const float weighted = weights[index][lane] * (exact - level);
      error[lane] += weighted * (exact - level);
      cross[lane] += weighted * level;
      squares[lane] += weights[index][lane] * level * level;
    }
  }
  for (std::size_t lane = 0; lane < lane_count; ++lane) {
    const float change = cross[lane] / (squares[lane] + 1e-30F);
    error[lane] = (error[lane] - (change * cross[lane])) * grid.scale[lane] * grid.scale[lane];
    grid.scale[lane] *= 1 + change;
  }
  return error;
}

/// With few codes, several scales are tried: one that clips the extremes may fit the other elements better.
SUTURE_VECTORIZED Grid best_grid(std::span<const Lanes> block, const float* importance, const Scheme& scheme,
                                 std::vector<Lanes>& weights) {
  const Extremes extremes = extremes_of(block);
  Grid best = spanning(extremes, 0, scheme);
  if (scheme.highest - scheme.lowest > 16) return best;
  weigh(block, importance, weights);
  Lanes least;
  least.fill(std::numeric_limits<float>::infinity());
  for (const float beyond : {0.0F, -0.9F, -0.6F, -0.3F, 0.3F, 0.6F, 1.0F, 1.5F}) {
    Grid grid = spanning(extremes, beyond, scheme);
    const Lanes error = refit(grid, block, weights, scheme);
    for (std::size_t lane = 0; lane < lane_count; ++lane) {
      const bool is_better = error[lane] < least[lane];
      best.scale[lane] = is_better ? grid.scale[lane] : best.scale[lane];
      best.zero_point[lane] = is_better ? grid.zero_point[lane] : best.zero_point[lane];
      least[lane] = is_better ? error[lane] : least[lane];
    }
  }
  return best;
}

/// The next scale that its dtype holds exactly.
float storable(float scale, const Scheme& scheme) {
  if (scheme.scale_digits >= std::numeric_limits<float>::digits) return scale;
  const float unit = std::max(std::ldexp(1.0F, std::ilogb(scale) + 1 - scheme.scale_digits), scheme.smallest_scale);
  return std::ceil(scale / unit) * unit;
}

/// Replaces `column` by the codes nearest to `column + carried`, and returns by how much they miss `column`.
SUTURE_VECTORIZED Lanes round_column(Lanes& column, const Lanes& carried, const Grid& grid, Scheme scheme) {
  const auto lowest = static_cast<float>(scheme.lowest);
  const auto highest = static_cast<float>(scheme.highest);
  Lanes error;
  for (std::size_t lane = 0; lane < lane_count; ++lane) {
    const float zero = grid.zero_point[lane];
    const float level = nearest((column[lane] + carried[lane]) / grid.scale[lane], lowest - zero, highest - zero);
    error[lane] = column[lane] - (level * grid.scale[lane]);
    column[lane] = level + zero;
  }
  return error;
}

void round_columns(std::vector<Lanes>& columns, const std::vector<Grid>& grids, const Scheme& scheme,
                   const ErrorFeedback* feedback) {
  std::vector<Lanes> errors;
  for (std::size_t step = 0; step < columns.size(); ++step) {
    const std::size_t column = feedback != nullptr ? feedback->order[step] : step;
    const Lanes carried = feedback != nullptr ? weighted_sum(errors, feedback->shares[step].data()) : Lanes{};
    const Lanes error = round_column(columns[column], carried, grids[column / scheme.block_size], scheme);
    if (feedback != nullptr) errors.push_back(error);
  }
}

char byte_of(float code) { return static_cast<char>(static_cast<int>(code)); }

SUTURE_VECTORIZED void append(const std::vector<Lanes>& columns, const std::vector<Grid>& grids, std::size_t rows,
                              QuantizedMatrix& result) {
  std::vector<std::array<char, lane_count>> bytes(columns.size());
  for (std::size_t column = 0; column < columns.size(); ++column)
    std::ranges::transform(columns[column], bytes[column].begin(), [](float code) { return byte_of(code); });
  std::string row(columns.size(), 0);
  for (std::size_t lane = 0; lane < rows; ++lane) {
    std::ranges::transform(bytes, row.begin(), [lane](const auto& column) { return column[lane]; });
    result.codes += row;
    for (const Grid& grid : grids) {
      result.scales.push_back(grid.scale[lane]);
      result.zero_points.push_back(byte_of(grid.zero_point[lane]));
    }
  }
  result.rows += rows;
}

}  // namespace

void quantize_rows(const MatrixView& rows, const Scheme& scheme, const Guidance& guidance, QuantizedMatrix& result) {
  const std::vector<float> ones(rows.columns, 1);
  std::vector<Lanes> weights;
  const float* importance = guidance.importance.empty() ? ones.data() : guidance.importance.data();
  for (std::size_t first = 0; first < rows.rows; first += lane_count) {
    const std::size_t count = std::min(lane_count, rows.rows - first);
    std::vector<Lanes> columns = lanes_of(rows, first);
    std::vector<Grid> grids;
    for (std::size_t start = 0; start < rows.columns; start += scheme.block_size) {
      const auto block = std::span(columns).subspan(start, std::min(scheme.block_size, rows.columns - start));
      Grid& grid = grids.emplace_back(best_grid(block, importance + start, scheme, weights));
      for (std::size_t lane = 0; lane < count; ++lane) {
        const float floor = guidance.scale_floors.empty() ? 0 : guidance.scale_floors[result.rows + lane];
        grid.scale[lane] =
            std::copysign(storable(std::max(std::abs(grid.scale[lane]), floor), scheme), grid.scale[lane]);
      }
    }
    round_columns(columns, grids, scheme, guidance.feedback);
    append(columns, grids, count, result);
  }
}

SUTURE_VECTORIZED float largest_magnitude(std::span<const float> numbers) {
  // Without their signs, floats are ordered as their bits are, with NaN last.
  std::int32_t largest = 0;
  for (const float number : numbers) largest = std::max(largest, std::bit_cast<std::int32_t>(number) & 0x7FFFFFFF);
  return std::bit_cast<float>(largest);
}

std::string transposed_bytes(const std::string& bytes, std::size_t columns) {
  const std::size_t rows = bytes.size() / columns;
  std::string result(bytes.size(), 0);
  for (std::size_t first = 0; first < rows; first += lane_count) {
    const std::size_t end = std::min(rows, first + lane_count);
    for (std::size_t column = 0; column < columns; ++column) {
      for (std::size_t row = first; row < end; ++row) result[(column * rows) + row] = bytes[(row * columns) + column];
    }
  }
  return result;
}

std::string padded_rows(std::string bytes, std::size_t columns, std::size_t new_columns) {
  if (new_columns == columns) return bytes;
  std::string result;
  result.reserve(bytes.size() / columns * new_columns);
  for (std::size_t start = 0; start < bytes.size(); start += columns)
    result.append(bytes, start, columns).append(new_columns - columns, 0);
  return result;
}

std::string shifted_bytes(std::string bytes, int offset) {
  for (char& byte : bytes) byte = static_cast<char>(byte + offset);
  return bytes;
}

std::string packed_nibbles(std::string bytes) {
  const std::size_t count = (bytes.size() + 1) / 2;
  // After an odd number of elements, the string's terminating zero fills the last half.
  char* const data = bytes.data();
  for (std::size_t index = 0; index < count; ++index)
    data[index] = static_cast<char>((data[2 * index] & 15) | (data[(2 * index) + 1] << 4));
  bytes.resize(count);
  return bytes;
}

}  // namespace suture::numeric

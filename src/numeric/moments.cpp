#include "numeric/moments.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

namespace suture::numeric {
namespace {

using Strips = std::vector<std::vector<Lanes>>;

Strips upper_triangle(std::size_t size) {
  Strips strips;
  for (std::size_t first = 0; first < size; first += lane_count)
    strips.emplace_back(std::min(size, first + lane_count));
  return strips;
}

/// Replaces the upper triangle of `H` by that of `R`, with `H = Rᵀ R`. No pivot is let fall below `smallest`.
void factorize(Strips& strips, float smallest) {
  for (std::size_t index = 0; index < strips.size(); ++index) {
    std::vector<Lanes>& strip = strips[index];
    for (std::size_t row = 0; row < strip.size(); ++row) {
      const std::vector<Lanes>& own = strips[row / lane_count];
      const std::size_t own_lane = row % lane_count;
      const Lanes known = weighted_sum(std::span(strip).first(row), &own[0][own_lane], lane_count);
      for (std::size_t lane = 0; lane < lane_count; ++lane) strip[row][lane] -= known[lane];
      const bool has_pivot = row / lane_count == index;
      const float pivot = has_pivot ? std::sqrt(std::max(own[row][own_lane], smallest)) : own[row][own_lane];
      for (float& element : strip[row]) element /= pivot;
      if (!has_pivot) continue;
      std::fill_n(strip[row].begin(), own_lane, 0.0F);
      strip[row][own_lane] = pivot;
    }
  }
}

}  // namespace

SecondMoments::SecondMoments(std::size_t size) : size_(size), strips_(upper_triangle(size)) {}

void SecondMoments::add(const MatrixView& vectors) {
  // So many vectors of one strip stay in the processor's first cache.
  constexpr std::size_t batch = 96;
  for (std::size_t first = 0; first < vectors.rows; first += batch) {
    MatrixView some = vectors;
    some.data += first * vectors.row_step;
    some.rows = std::min(batch, vectors.rows - first);
    std::vector<float> by_column(size_ * some.rows);
    for (std::size_t index = 0; index < strips_.size(); ++index) {
      const std::vector<Lanes> terms = lanes_of(some.transposed(), index * lane_count);
      std::vector<Lanes>& strip = strips_[index];
      for (std::size_t column = index * lane_count; column < strip.size(); ++column) {
        for (std::size_t row = 0; row < some.rows; ++row)
          by_column[(column * some.rows) + row] = terms[row][column % lane_count];
      }
      for (std::size_t row = 0; row < strip.size(); ++row) {
        const Lanes sum = weighted_sum(terms, &by_column[row * some.rows]);
        for (std::size_t lane = 0; lane < lane_count; ++lane) strip[row][lane] += sum[lane];
      }
    }
  }
}

float SecondMoments::at(std::size_t row, std::size_t column) const {
  const auto [low, high] = std::minmax(row, column);
  return strips_[high / lane_count][low][high % lane_count];
}

std::vector<float> SecondMoments::diagonal() const {
  std::vector<float> elements(size_);
  for (std::size_t index = 0; index < size_; ++index) elements[index] = at(index, index);
  return elements;
}

ErrorFeedback::ErrorFeedback(const SecondMoments& moments) : order(moments.size()), shares(moments.size()) {
  const std::size_t size = moments.size();
  const std::vector<float> diagonal = moments.diagonal();
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, [&](std::size_t column) { return diagonal[column]; });

  // A few samples show correlations that other data will not have, so the diagonal is given more weight.
  constexpr float own_share = 0.05F;
  const float damping = (own_share * diagonal[order[size / 2]]) + (1e-6F * diagonal[order[0]]) + 1e-30F;

  // The factor is of the matrix in reverse order: row `k` of it then involves only the steps up to `last - k`.
  const std::size_t last = size - 1;
  Strips factor = upper_triangle(size);
  for (std::size_t column = 0; column < size; ++column) {
    std::vector<Lanes>& strip = factor[column / lane_count];
    for (std::size_t row = 0; row <= column; ++row)
      strip[row][column % lane_count] = moments.at(order[last - row], order[last - column]);
    strip[column][column % lane_count] += (own_share * diagonal[order[last - column]]) + damping;
  }
  factorize(factor, damping);
  for (std::size_t step = 0; step < size; ++step) {
    const auto at = [&](std::size_t other) {
      return factor[(last - other) / lane_count][last - step][(last - other) % lane_count];
    };
    shares[step].resize(step);
    for (std::size_t earlier = 0; earlier < step; ++earlier) shares[step][earlier] = at(earlier) / at(step);
  }
}

std::vector<float> sample_windows(std::span<const float> images, const Windows& windows, std::size_t count,
                                  std::mt19937_64& random) {
  const auto product = [](const std::vector<std::int64_t>& sizes) {
    return std::accumulate(sizes.begin(), sizes.end(), std::size_t{1}, std::multiplies{});
  };
  const std::size_t area = product(windows.sizes);
  const std::size_t places = images.size() / windows.channels;
  std::vector<std::size_t> all(places);
  std::iota(all.begin(), all.end(), 0);
  std::vector<float> rows;
  for (std::size_t drawn = 0; drawn < std::min(count, places); ++drawn) {
    std::swap(all[drawn], all[drawn + (random() % (places - drawn))]);
    // Where each element of the window lies in a channel, or -1 in the padding.
    std::vector<std::int64_t> offsets{0};
    for (std::size_t axis = 0, step = area; axis < windows.sizes.size(); ++axis) {
      const std::int64_t size = windows.sizes[axis];
      step /= size;
      const auto centre = static_cast<std::int64_t>(all[drawn] / step % size);
      std::vector<std::int64_t> longer;
      for (const std::int64_t offset : offsets) {
        for (std::int64_t tap = 0; tap < windows.kernel[axis]; ++tap) {
          const std::int64_t at = centre + ((tap - (windows.kernel[axis] / 2)) * windows.dilations[axis]);
          longer.push_back(offset < 0 || at < 0 || at >= size ? -1 : (offset * size) + at);
        }
      }
      offsets = std::move(longer);
    }
    for (std::size_t channel = 0; channel < windows.channels; ++channel) {
      const float* plane = &images[((all[drawn] / area * windows.channels) + channel) * area];
      for (const std::int64_t offset : offsets) rows.push_back(offset < 0 ? 0 : plane[offset]);
    }
  }
  return rows;
}

}  // namespace suture::numeric

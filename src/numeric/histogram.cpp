#include "numeric/histogram.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace suture::numeric {
namespace {

constexpr int last_level = 255;

/// How far a number lies outside the levels.
double clipped_by(double number, Levels levels) {
  const double step = levels.scale;
  return std::abs(number - std::clamp(number, -levels.zero_point * step, (last_level - levels.zero_point) * step));
}

Levels spanning(double low, double high, bool is_symmetric) {
  constexpr int middle = 128;
  const double size = is_symmetric ? std::max(-low, high) / (middle - 1) : (high - low) / last_level;
  const double scale = size > 1e-30 ? size : 1;
  return {static_cast<float>(scale), is_symmetric ? middle : static_cast<int>(std::lround(-low / scale))};
}

}  // namespace

void Histogram::add(std::span<const float> numbers) {
  for (const float number : numbers) {
    ++counts_[std::bit_cast<std::uint32_t>(number) >> dropped_bits];
    lowest_ = std::min(lowest_, number);
    highest_ = std::max(highest_, number);
  }
}

std::vector<Histogram::Bin> Histogram::bins() const {
  std::vector<Bin> found;
  for (std::uint32_t index = 0; index < counts_.size(); ++index) {
    if (counts_[index] == 0 || index % (counts_.size() / 2) == 0) continue;
    const auto middle = std::bit_cast<float>(((2 * index) + 1) << (dropped_bits - 1));
    found.push_back({std::clamp(middle, lowest_, highest_), static_cast<double>(counts_[index])});
  }
  return found;
}

bool Histogram::is_finite() const {
  return std::ranges::all_of(bins(), [](const Bin& bin) { return std::isfinite(bin.middle); });
}

Levels Histogram::best_levels(bool is_symmetric) const {
  const std::vector<Bin> all = bins();
  // Clipping counts more than rounding: its errors do not cancel, and other data will have larger extremes.
  constexpr double clipping_weight = 4;
  Levels best{};
  double least = HUGE_VAL;
  for (int below = 0; below <= (lowest_ < 0 ? 16 : 0); ++below) {
    for (int above = 0; above <= 16; ++above) {
      const Levels levels = spanning(lowest_ * std::pow(0.92, below), highest_ * std::pow(0.92, above), is_symmetric);
      double error = 0;
      for (const Bin& bin : all) {
        const double rounding = std::min(std::abs(bin.middle), levels.scale / std::sqrt(12.0));
        error += bin.count * (std::pow(rounding, 2) + (clipping_weight * std::pow(clipped_by(bin.middle, levels), 2)));
      }
      if (error >= least) continue;
      best = levels;
      least = error;
    }
  }
  return best;
}

Levels Histogram::roomy_levels(bool is_symmetric) const {
  return spanning(1.25 * lowest_, 1.25 * highest_, is_symmetric);
}

double Histogram::relative_error(Levels levels) const {
  double error = 0;
  double size = 0;
  for (const Bin& bin : bins()) {
    error += bin.count * (std::min(std::abs(bin.middle), levels.scale / 4.0) + clipped_by(bin.middle, levels));
    size += bin.count * std::abs(bin.middle);
  }
  return size > 0 ? error / size : 0;
}

}  // namespace suture::numeric

#include "passes/lower/aten/approximation.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "rewrite/builder/promotion.hpp"

namespace suture {
namespace {

constexpr std::size_t node_count = 32;

/// The Chebyshev series that meets `function` at the Chebyshev nodes, without the terms below a relative `tolerance`.
Reals chebyshev_series(double low, double high, const SmoothFunction& function, double tolerance) {
  std::vector<long double> sums(node_count);
  for (std::size_t node = 0; node < node_count; ++node) {
    const long double angle = std::numbers::pi_v<long double> * (node + 0.5L) / node_count;
    const long double value = function(low + (high - low) * (1 + std::cos(angle)) / 2);
    for (std::size_t k = 0; k < node_count; ++k) sums[k] += value * std::cos(k * angle) * (k == 0 ? 1 : 2) / node_count;
  }
  Reals series(sums.begin(), sums.end());
  const double largest = std::abs(std::ranges::max(series, {}, [](double term) { return std::abs(term); }));
  while (series.size() > 3 && std::abs(series.back()) < tolerance * largest) series.pop_back();
  return series;
}

}  // namespace

Val approximate(Val x, double low, double high, const SmoothFunction& function) {
  const Reals series = chebyshev_series(low, high, function, float_limits(x.dtype()).epsilon / 4);
  const Val t = x * (2 / (high - low)) - (high + low) / (high - low);
  // Clenshaw's recurrence.
  const Val twice = t + t;
  Val previous = 0.0;
  Val current = series.back();
  for (std::size_t k = series.size() - 2; k > 0; --k) {
    previous = std::exchange(current, twice * current + (series[k] - previous));
  }
  return t * current + (series.front() - previous);
}

Val approximate_beyond(Val x, double low, const SmoothFunction& function) {
  return approximate(op("Reciprocal", {x}), 0, 1 / low, [&](long double inverse) { return function(1 / inverse); });
}

}  // namespace suture

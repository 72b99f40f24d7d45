#include "numeric/closeness.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

namespace suture::numeric {
namespace {

using Row = std::span<const float>;

bool is_distribution(Row row) {
  return std::ranges::min(row) >= 0 && std::abs(std::accumulate(row.begin(), row.end(), 0.0) - 1) < 1e-2;
}

std::vector<double> log_probabilities(Row row, bool is_logits) {
  std::vector<double> logs(row.begin(), row.end());
  if (!is_logits) std::ranges::transform(row, logs.begin(), [](float p) { return std::log(std::max(p, 1e-12F)); });
  const double largest = std::ranges::max(logs);
  double sum = 0;
  for (const double each : logs) sum += std::exp(static_cast<float>(each - largest));
  const double total = largest + std::log(sum);
  for (double& each : logs) each -= total;
  return logs;
}

}  // namespace

void Closeness::add(Row got, Row expected) {
  for (std::size_t index = 0; index < got.size(); ++index) {
    const double a = got[index];
    const double b = expected[index];
    if (!std::isfinite(b) && (a == b || (std::isnan(a) && std::isnan(b)))) continue;
    product_ += a * b;
    got_squares_ += a * a;
    expected_squares_ += b * b;
    error_squares_ += (a - b) * (a - b);
  }
}

double Closeness::cosine() const {
  if (!std::isfinite(error_squares_)) return std::nan("");
  if (got_squares_ == 0 || expected_squares_ == 0) return error_squares_ == 0 ? 1 : 0;
  return product_ / std::sqrt(got_squares_ * expected_squares_);
}

double Closeness::relative_error() const {
  if (!std::isfinite(error_squares_)) return std::nan("");
  return error_squares_ == 0 ? 0 : std::sqrt(error_squares_ / expected_squares_);
}

void Choices::add(Row got, Row expected, std::size_t width) {
  for (std::size_t start = 0; start < got.size(); start += width) {
    const Row own = got.subspan(start, width);
    const Row right = expected.subspan(start, width);
    if (!std::isfinite(std::ranges::max(right))) continue;
    ++rows;
    if (right[std::ranges::max_element(own) - own.begin()] == std::ranges::max(right)) ++agreeing;
    const bool is_logits = !is_distribution(right);
    const std::vector<double> p = log_probabilities(right, is_logits);
    const std::vector<double> q = log_probabilities(own, is_logits);
    for (std::size_t index = 0; index < width; ++index) {
      if (const float share = std::exp(static_cast<float>(p[index])); share > 0)
        divergence += share * (p[index] - q[index]);
    }
  }
}

}  // namespace suture::numeric

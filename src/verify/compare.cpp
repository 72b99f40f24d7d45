#include "verify/compare.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <range/v3/view/zip.hpp>
#include <string_view>

#include "ir/elements.hpp"

namespace suture::verification {
namespace {

struct Tolerance {
  double rtol;
  double atol;
};

Tolerance usual_tolerance(DType dtype) {
  switch (real_dtype(dtype)) {
    case DType::bfloat16: return {1e-1, 1e-2};
    case DType::float16: return {2e-2, 2e-3};
    case DType::float32: return {2e-4, 1e-5};
    // ONNX Runtime lacks many float64 kernels, so that single nodes may round to float32.
    case DType::float64: return {1e-6, 1e-7};
    default: return {0, 0};
  }
}

Tolerance loosened(Tolerance usual, double least_rtol) {
  return {std::max(usual.rtol, least_rtol), std::max(usual.atol, least_rtol / 10)};
}

/// Decodes a tensor a block at a time. A language model's logits as doubles take longer to allocate than to compare.
class Blocks {
 public:
  explicit Blocks(const Tensor& tensor)
      : dtype_(tensor.dtype()), data_(tensor.data()), rest_(data_.get(), tensor.byte_count()) {}

  bool is_done() const { return rest_.empty(); }
  Reals next() {
    constexpr std::size_t block_elements = 4096;
    const std::string_view block = rest_.substr(0, block_elements * bit_width(dtype_) / 8);
    rest_.remove_prefix(block.size());
    return elements::decode_reals(dtype_, block);
  }

 private:
  DType dtype_;
  std::shared_ptr<const char> data_;
  std::string_view rest_;
};

void for_each_real(const Tensor& tensor, const auto& visit) {
  for (Blocks blocks(tensor); !blocks.is_done();) std::ranges::for_each(blocks.next(), visit);
}

void for_each_pair(const Tensor& got, const Tensor& expected, const auto& visit) {
  for (Blocks own(got), wanted(expected); !own.is_done() && !wanted.is_done();) {
    const Reals left = own.next();
    const Reals right = wanted.next();
    for (const auto& [a, b] : ranges::views::zip(left, right)) visit(a, b);
  }
}

bool all_reals(const Tensor& tensor, const auto& holds) {
  for (Blocks blocks(tensor); !blocks.is_done();) {
    if (!std::ranges::all_of(blocks.next(), holds)) return false;
  }
  return true;
}

bool are_same(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

double median_magnitude(const Tensor& tensor) {
  Reals magnitudes;
  magnitudes.reserve(tensor.element_count());
  for_each_real(tensor, [&](double value) {
    if (value != 0 && std::isfinite(value)) magnitudes.push_back(std::abs(value));
  });
  if (magnitudes.empty()) return 0;
  const auto middle = magnitudes.begin() + ((std::ssize(magnitudes) - 1) / 2);
  std::ranges::nth_element(magnitudes, middle);
  return *middle;
}

Ints position_of(std::int64_t flat, const Ints& shape) {
  Ints position(shape.size());
  for (std::size_t axis = shape.size(); axis-- > 0; flat /= shape[axis]) position[axis] = flat % shape[axis];
  return position;
}

template <class Number, class Agree>
std::optional<std::string> count_differences(const std::vector<Number>& got, const std::vector<Number>& expected,
                                             const Ints& shape, Agree agree) {
  std::size_t count = 0;
  std::size_t first = 0;
  for (std::size_t index = 0; index < got.size(); ++index) {
    if (!agree(got[index], expected[index]) && count++ == 0) first = index;
  }
  if (count == 0) return std::nullopt;
  const auto text = [](Number value) {
    return std::is_integral_v<Number> ? fmt::to_string(value) : fmt::format("{:.8g}", static_cast<double>(value));
  };
  return fmt::format("differs in {} of {} elements: at {} it is {}, not {}", count, got.size(),
                     position_of(static_cast<std::int64_t>(first), shape), text(got[first]), text(expected[first]));
}

}  // namespace

std::optional<std::string> Comparison::type_difference(const Tensor& got, const Tensor& expected) const {
  const bool are_floats = is_floating(got.dtype()) && is_floating(expected.dtype());
  if ((got.dtype() == expected.dtype() || (is_recast_ && are_floats)) && got.shape() == expected.shape())
    return std::nullopt;
  return fmt::format("is {}, not {}", got.type(), expected.type());
}

std::optional<std::string> Comparison::difference(const Tensor& got, const Tensor& expected) const {
  if (is_complex(expected.dtype()))
    return difference(is_complex(got.dtype()) ? got.as_real() : got, expected.as_real());
  if (auto how = type_difference(got, expected)) return how;
  if (!got.has_numbers() || !expected.has_numbers())
    return got == expected ? std::nullopt : std::optional<std::string>("differs");
  if (!is_floating(got.dtype())) return count_differences(got.ints(), expected.ints(), got.shape(), std::equal_to());

  const Tolerance usual =
      loosened(usual_tolerance(narrower(precision_, narrower(got.dtype(), expected.dtype()))), least_rtol_);
  const double typical = median_magnitude(expected);
  const auto agree = [&](double a, double b) {
    if (!std::isfinite(a) || !std::isfinite(b)) return are_same(a, b);
    return std::abs(a - b) <= atol_.value_or(usual.atol) + (rtol_.value_or(usual.rtol) * (std::abs(b) + typical));
  };
  bool all_agree = true;
  for_each_pair(got, expected, [&](double a, double b) { all_agree &= agree(a, b); });
  return all_agree ? std::nullopt : count_differences(got.reals(), expected.reals(), got.shape(), agree);
}

double Comparison::atol_for(DType dtype) const {
  return atol_.value_or(loosened(usual_tolerance(narrower(precision_, dtype)), least_rtol_).atol);
}

Comparison Comparison::with_atol(double atol) const {
  Comparison result = *this;
  result.atol_ = atol;
  return result;
}

Comparison Comparison::with_least_rtol(double rtol) const {
  Comparison result = *this;
  result.least_rtol_ = rtol;
  return result;
}

Comparison Comparison::coarse() const {
  const Tolerance least = usual_tolerance(DType::bfloat16);
  Comparison result = *this;
  result.rtol_ = std::max(rtol_.value_or(0), least.rtol);
  result.atol_ = std::max(atol_.value_or(0), least.atol);
  return result;
}

Deviation deviation(const Tensor& got, const Tensor& expected) {
  const double typical = median_magnitude(expected);
  Deviation result;
  for_each_pair(got, expected, [&](double a, double b) {
    if (are_same(a, b)) return;
    const double relative = std::isfinite(a) && std::isfinite(b) ? std::abs(a - b) / (std::abs(b) + typical) : HUGE_VAL;
    result.largest = std::max(result.largest, relative);
    result.rms += relative * relative / static_cast<double>(got.element_count());
  });
  result.rms = std::sqrt(result.rms);
  return result;
}

double largest_difference(const Tensor& got, const Tensor& expected) {
  double largest = 0;
  for_each_pair(got, expected, [&](double a, double b) {
    if (!are_same(a, b)) largest = std::max(largest, std::isfinite(a) && std::isfinite(b) ? std::abs(a - b) : HUGE_VAL);
  });
  return largest;
}

double largest_magnitude(const Tensor& tensor) {
  double largest = -1;
  for_each_real(tensor,
                [&](double value) { largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest; });
  return largest;
}

bool is_finite(const Tensor& tensor) {
  if (!is_floating(tensor.dtype()) || !tensor.has_numbers()) return true;
  return all_reals(tensor, [](double value) { return std::isfinite(value); });
}

DType narrower(DType a, DType b) { return usual_tolerance(b).rtol > usual_tolerance(a).rtol ? b : a; }

bool is_all_nan(const Tensor& tensor) {
  if (!is_floating(tensor.dtype()) || !tensor.has_numbers() || tensor.element_count() == 0) return false;
  return all_reals(tensor, [](double value) { return std::isnan(value); });
}

}  // namespace suture::verification

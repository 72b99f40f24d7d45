#include "verify/from_example.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "verify/samples.hpp"

namespace suture::verification {
namespace {

std::int64_t product(std::span<const std::int64_t> sizes) {
  return std::reduce(sizes.begin(), sizes.end(), std::int64_t{1}, std::multiplies());
}

Tensor zeros(DType dtype, const Ints& shape) {
  return Tensor::from_bytes(dtype, shape, std::string(product(shape) * bit_width(dtype) / 8, '\0'));
}

/// Whether `holds(previous, next)` for all neighbours along the last axis.
template <class Number, class Relation>
bool holds_along_rows(const std::vector<Number>& values, std::size_t width, Relation holds) {
  for (std::size_t at = 1; at < values.size(); ++at) {
    if (at % width != 0 && !holds(values[at - 1], values[at])) return false;
  }
  return true;
}

/// Adds unused indices for as long as their range has room, since a repeated index makes a write ambiguous.
Tensor with_more_indices(const Tensor& tensor, std::int64_t size) {
  Ints indices = tensor.ints();
  const std::set<std::int64_t> used(indices.begin(), indices.end());
  if (used.size() < indices.size()) return tensor;
  const bool is_sorted = std::ranges::is_sorted(indices);
  for (std::int64_t index = *used.begin(); index < *used.rbegin() && std::ssize(indices) < size; ++index) {
    if (!used.contains(index)) indices.push_back(index);
  }
  if (is_sorted) std::ranges::sort(indices);
  return Tensor::from_ints(tensor.dtype(), {std::ssize(indices)}, indices);
}

/// Repeats or drops slices along an axis. Rows of positions that count up go on counting.
Tensor resized(Tensor tensor, std::size_t axis, std::int64_t size) {
  Ints shape = tensor.shape();
  const std::int64_t old = std::exchange(shape[axis], size);
  if (old == size) return tensor;
  if (product(shape) == 0) return zeros(tensor.dtype(), shape);
  if ((tensor.dtype() == DType::int32 || tensor.dtype() == DType::int64) && old > 1 && axis + 1 == shape.size()) {
    const Ints values = tensor.ints();
    if (axis > 0 && holds_along_rows(values, old, [](std::int64_t a, std::int64_t b) { return a < b && a + 1 == b; })) {
      Ints counted(product(shape));
      for (std::int64_t at = 0; at < std::ssize(counted); ++at) counted[at] = values[at / size * old] + (at % size);
      return Tensor::from_ints(tensor.dtype(), shape, counted);
    }
    if (axis == 0 && size > old) tensor = with_more_indices(tensor, size);
  }
  const std::string bytes = tensor.bytes();
  const std::int64_t slices = tensor.shape()[axis];
  const std::int64_t slice_bytes = product(std::span(shape).subspan(axis + 1)) * bit_width(tensor.dtype()) / 8;
  std::string result;
  for (std::int64_t start = 0; start < std::ssize(bytes); start += slices * slice_bytes) {
    for (std::int64_t at = 0; at < size; ++at)
      result.append(bytes, start + (at * slices / size * slice_bytes), slice_bytes);
  }
  return Tensor::from_bytes(tensor.dtype(), shape, std::move(result));
}

/// One whole number for each sample is mostly a step or a count, and two whole numbers are a mask.
bool is_continuous(const Reals& values, std::size_t rank) {
  if (!std::ranges::all_of(values, [](double value) { return std::isfinite(value); })) return false;
  const auto [low, high] = std::ranges::minmax(values);
  const bool are_whole = low == std::round(low) && high == std::round(high);
  if (low == high) return !are_whole || rank > 1 || (values.size() > 1 && (low == 0 || low == 1));
  return !are_whole || std::ranges::any_of(values, [&](double value) { return value != low && value != high; });
}

/// Moves each element a little within the range of all, so that no two rows are equal and nothing ties.
void add_noise(Reals& values, std::int64_t width, std::mt19937_64& random) {
  const auto [low, high] = std::ranges::minmax(values);
  const bool is_sorted = low < high && holds_along_rows(values, width, std::less_equal());
  for (double& value : values) {
    if (low < high) {
      value = std::lerp(value, uniform(low, high, random), 0.25);
    } else {
      value = low == 0 ? uniform(0, 1, random) : value * uniform(0.5, 1, random);
    }
  }
  for (auto row = values.begin(); is_sorted && row != values.end(); row += width) std::sort(row, row + width);
}

}  // namespace

Tensor from_example(const NamedTensor& example, const Ints& shape, double scale, std::mt19937_64& random) {
  Tensor source = example.tensor;
  if (source.element_count() == 0) {
    Ints sizes = source.shape();
    std::ranges::replace(sizes, 0, 1);
    source = zeros(source.dtype(), sizes);
  }
  Tensor result = source;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) result = resized(result, axis, shape[axis]);
  if (!result.has_numbers() || result.element_count() == 0) return result;
  if (is_mask(example.name)) {
    // A mask of ones would not show that it is ignored.
    Reals mask = result.reals();
    if (shape.size() != 2 || std::ranges::min(shape) < 2 || std::ranges::count(mask, 1) < std::ssize(mask))
      return result;
    mask.back() = 0;
    return Tensor::from_reals(result.dtype(), shape, mask);
  }
  if (!is_floating(result.dtype())) return result;
  Reals values = result.reals();
  if (is_continuous(source.reals(), shape.size())) add_noise(values, shape.empty() ? 1 : shape.back(), random);
  for (double& value : values) value = scale == 1 ? value : std::abs(value) * scale;
  return Tensor::from_reals(result.dtype(), shape, values);
}

}  // namespace suture::verification

#include "analysis/shapes/contents.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "ir/dim/relations.hpp"
#include "ir/ops/traits.hpp"

namespace suture::inference {
namespace {

using Ratios = std::vector<Ratio>;

/// A size of some thousands times a fraction this coarse is exact in float32.
constexpr std::int64_t max_denominator = 256;
constexpr double max_exact = 1 << 24;

std::optional<Ratios> constant_ratios(const Tensor& tensor) {
  if (!tensor.has_numbers() || tensor.element_count() > max_contents) return std::nullopt;
  Ratios ratios;
  for (const double number : tensor.reals()) {
    const std::optional<Ratio> ratio = exact_ratio(number);
    if (!ratio) return std::nullopt;
    ratios.push_back(*ratio);
  }
  return ratios;
}

std::optional<Ratio> combined(const Node& node, const Ratio& a, const Ratio& b) {
  if (!is_exact(a) || !is_exact(b)) return std::nullopt;
  const Dim left = a.numerator * b.denominator;
  const Dim right = b.numerator * a.denominator;
  if (node.is("Div")) return right.lower_bound() > 0 ? std::optional(Ratio{left, right}) : std::nullopt;
  const Dim numerator = node.is("Mul") ? a.numerator * b.numerator : node.is("Add") ? left + right : left - right;
  const Ratio result{numerator, a.denominator * b.denominator};
  return is_exact(result) ? std::optional(result) : std::nullopt;
}

std::optional<Ratios> ratios_of(const Value* value, int& budget);

std::optional<Ratios> arithmetic_ratios(const Node& node, int& budget) {
  const auto a = ratios_of(node.input(0), budget);
  const auto b = a ? ratios_of(node.input(1), budget) : std::nullopt;
  if (!b || a->empty() || b->empty()) return std::nullopt;
  Ratios results;
  for (std::size_t index = 0; index < std::max(a->size(), b->size()); ++index) {
    const auto result = combined(node, (*a)[index % a->size()], (*b)[index % b->size()]);
    if (!result) return std::nullopt;
    results.push_back(*result);
  }
  return results;
}

std::optional<Ratios> computed_ratios(const Node& node, int& budget) {
  if (has_trait(node, trait::arithmetic) && !node.is("Pow")) return arithmetic_ratios(node, budget);
  const bool rounds = node.is("Floor") || node.is("Ceil");
  const bool keeps = node.is("Cast") || node.is("Identity") || has_trait(node, trait::reshapes);
  if (!rounds && !keeps && !node.is("Concat")) return std::nullopt;
  Ratios results;
  for (std::size_t index = 0; index < (node.is("Concat") ? node.inputs().size() : 1); ++index) {
    const auto part = ratios_of(node.input(index), budget);
    if (!part) return std::nullopt;
    results.insert(results.end(), part->begin(), part->end());
  }
  if (!rounds) return results;
  for (Ratio& ratio : results) ratio = {(node.is("Floor") ? floor_div : ceil_div)(ratio.numerator, ratio.denominator)};
  return results;
}

std::optional<Ratios> ratios_of(const Value* value, int& budget) {
  if (!value || --budget < 0 || !value->type.shape || value->type.shape->size() > 1) return std::nullopt;
  if (const auto& contents = value->type.contents) {
    Ratios ratios;
    for (const Dim element : *contents) ratios.push_back({element});
    const auto is_size = [](const Ratio& ratio) { return follows_from_sizes(ratio.numerator) && is_exact(ratio); };
    return std::ranges::all_of(ratios, is_size) ? std::optional(ratios) : std::nullopt;
  }
  if (value->type.dtype != DType::float32 && value->type.dtype != DType::float64) return std::nullopt;
  if (const Tensor* tensor = value->constant()) return constant_ratios(*tensor);
  return value->producer() ? computed_ratios(*value->producer(), budget) : std::nullopt;
}

}  // namespace

void generate_contents(Site& site, const std::function<Dim(const Ints& index)>& element) {
  const std::optional<Ints> sizes = site.tracked_sizes();
  if (!sizes) return;
  Dims contents(*element_count(*site.results.front().shape).constant());
  Ints index(sizes->size());
  for (Dim& next : contents) {
    next = element(index);
    for (std::size_t axis = index.size(); axis-- > 0;) {
      if (++index[axis] < (*sizes)[axis]) break;
      index[axis] = 0;
    }
  }
  site.set_contents(std::move(contents));
}

std::size_t offset_of(const Ints& index, const Shape& shape) {
  std::size_t offset = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const std::int64_t size = shape[axis].constant().value();
    offset = offset * size + (size == 1 ? 0 : index.at(index.size() - shape.size() + axis));
  }
  return offset;
}

void move_contents(Site& site, const std::function<Ints(Ints index)>& source) {
  const Dims* contents = site.contents();
  if (!contents) return;
  generate_contents(site, [&](const Ints& index) { return contents->at(offset_of(source(index), site.shape())); });
}

Dim truncated_div(Dim a, Dim b) {
  if (b.upper_bound() < 0) return -truncated_div(a, -b);
  if ((a.lower_bound() >= 0 && b.lower_bound() >= 0) || mod(a, b) == 0) return floor_div(a, b);
  if (b.lower_bound() < 0) return Dim::unknown();
  return floor_div(max(a, 0), b) - floor_div(max(-a, 0), b);
}

bool is_exact(const Ratio& ratio) {
  const auto numerator = static_cast<double>(ratio.numerator.constant().value_or(0));
  const auto denominator = static_cast<std::uint64_t>(ratio.denominator.constant().value_or(0));
  return std::abs(numerator) < max_exact && std::has_single_bit(denominator) && denominator <= max_denominator;
}

std::optional<Ratio> exact_ratio(double number) {
  std::int64_t denominator = 1;
  for (; number != std::floor(number) && denominator < max_denominator; denominator *= 2) number *= 2;
  if (number != std::floor(number) || std::abs(number) >= max_exact) return std::nullopt;
  return Ratio{static_cast<std::int64_t>(number), denominator};
}

std::optional<Ratios> exact_ratios(const Value& value) {
  int budget = 32;
  return ratios_of(&value, budget);
}

}  // namespace suture::inference

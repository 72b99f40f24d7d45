#include "analysis/shapes/magnitude.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "ir/dim/relations.hpp"
#include "ir/ops/traits.hpp"

namespace suture {
namespace {

/// Looks up to `depth` nodes upstream.
bool is_small(const Value* value, int depth) {
  if (value == nullptr) return true;
  const Type& type = value->type;
  if (type.dtype == DType::boolean || type.dtype == DType::int32) return true;
  if (is_integer(type.dtype) && bit_width(type.dtype) < 32) return true;
  const auto fits = [](const Dim& number) {
    return number.is_constant() ? std::in_range<std::int32_t>(*number.constant()) : follows_from_sizes(number);
  };
  if (type.contents && std::ranges::all_of(*type.contents, fits)) return true;
  if (value->constant() != nullptr) return magnitude_of(value) <= INT32_MAX;
  const Node* node = value->producer();
  if (node == nullptr || depth == 0) return false;
  if (has_trait(*node, trait::finds_positions | trait::reads_shape) || (node->is("TopK") && value->index() == 1))
    return true;
  const bool never_grows = node->is("Abs") || node->is("Neg") || node->is("Div") || node->is("Cast");
  if (never_grows || has_trait(*node, trait::moves_data | trait::picks_from_first))
    return is_small(node->input(0), depth - 1);
  return (has_trait(*node, trait::picks_from_any) || node->is("Add") || node->is("Sub") || node->is("Range")) &&
         std::ranges::all_of(node->inputs(), [&](const Value* input) { return is_small(input, depth / 2); });
}

}  // namespace

double magnitude_of(const Value* value) {
  const Tensor* tensor = value != nullptr ? value->constant() : nullptr;
  if (tensor == nullptr || !tensor->has_numbers()) return INFINITY;
  double greatest = 0;
  for (const double each : tensor->reals()) greatest = std::isnan(each) ? INFINITY : std::max(greatest, std::abs(each));
  return greatest;
}

bool fits_int32(const Value* value) {
  constexpr int max_depth = 12;
  return is_small(value, max_depth);
}

}  // namespace suture

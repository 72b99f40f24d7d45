#include "passes/precision/magnitudes.hpp"

#include <algorithm>
#include <cmath>

#include "ir/ops/traits.hpp"
#include "passes/precision/recast.hpp"

namespace suture::editing {
namespace {

bool is_positive(const Tensor& tensor) {
  return std::ranges::all_of(tensor.reals(), [](double number) { return number > 0; });
}

/// A small bias may vanish, unlike an epsilon, which keeps every element from 0.
bool is_bias(const Use& use) {
  const Node& user = *use.user;
  if (user.is("Add")) return !is_positive(*held_by(*user.input(use.index)));
  return use.index == 2 && has_trait(user, trait::linear_layer);
}

/// Whether the constant only caps the other operand, as in `min(x, 1e30)`.
bool is_cap(const Node& node, const Value& operand) {
  const Tensor* held = held_by(operand);
  if (held == nullptr) return false;
  return node.is("Clip") ? &operand != node.input(0) : node.is(is_positive(*held) ? "Min" : "Max");
}

}  // namespace

double largest_in(const Tensor& tensor) {
  double largest = 0;
  for (const double number : tensor.reals()) {
    if (std::isfinite(number)) largest = std::max(largest, std::abs(number));
  }
  return largest;
}

void Magnitudes::add_constant(const Value& constant) {
  const double size = largest_in(*held_by(constant));
  if (size > 1 || !std::ranges::all_of(constant.uses(), is_bias)) record(constant, {size});
}

void Magnitudes::add_results(const Node& node) {
  if (std::ranges::none_of(node.inputs(), [&](const Value* input) { return known_.contains(input); })) return;
  // What a branch or a loop body returns is what its owner returns.
  if (node.is_exit()) {
    const auto outputs = node.graph().owner()->outputs();
    const std::size_t count = std::min(outputs.size(), node.inputs().size());
    for (std::size_t back = 1; back <= count; ++back) {
      const auto found = known_.find(node.input(node.inputs().size() - back));
      if (found != known_.end()) record(*outputs[outputs.size() - back], found->second);
    }
    return;
  }
  for (const Value* output : node.outputs()) {
    if (is_floating(output->type.dtype)) record(*output, of_result(node));
  }
}

bool Magnitudes::is_out_of_range(const Value* value) const {
  const auto found = known_.find(value);
  if (found == known_.end()) return false;
  return found->second.size > limits_.max || found->second.size < 8 * limits_.tiny * limits_.epsilon;
}

bool Magnitudes::is_scaled_out_of_range(const Value* value) const {
  return is_out_of_range(value) && !known_.at(value).is_extreme;
}

void Magnitudes::record(const Value& value, Magnitude magnitude) {
  if (magnitude.size > limits_.max || (magnitude.size > 0 && magnitude.size < limits_.tiny)) known_[&value] = magnitude;
}

Magnitudes::Magnitude Magnitudes::of(const Value* value) const {
  if (const auto found = known_.find(value); found != known_.end()) return found->second;
  const Tensor* held = value != nullptr && is_floating(value->type.dtype) ? held_by(*value) : nullptr;
  return {held != nullptr ? largest_in(*held) : 1};
}

Magnitudes::Magnitude Magnitudes::of_result(const Node& node) const {
  const Magnitude first = of(node.input(0));
  const auto raised = [&](double exponent) { return Magnitude{std::pow(first.size, exponent), first.is_extreme}; };
  if (node.is("Sqrt")) return raised(0.5);
  if (node.is("Reciprocal")) return raised(-1);
  if (const Tensor* exponent = node.is("Pow") ? held_by(*node.input(1)) : nullptr;
      exponent && exponent->element_count() == 1)
    return raised(exponent->reals().front());
  if (node.is("Mul") || node.is("Div") || has_trait(node, trait::sums_products)) return of_product(node);
  if (node.is("Log") || node.is("Exp") || node.is("Sigmoid") || node.is("Cos") || node.is("Sign") ||
      has_trait(node, trait::softmax | trait::recurrent) || node.signature().name.ends_with("Normalization")) {
    return {};
  }
  if (node.is("Tanh") || node.is("Sin") || node.is("Erf")) return {std::min(first.size, 1.0), first.is_extreme};
  return has_trait(node, trait::broadcasts | trait::picks_from_any) || node.is("Pad") ? of_mixture(node) : first;
}

Magnitudes::Magnitude Magnitudes::of_product(const Node& node) const {
  Magnitude product;
  for (const std::size_t index : {0, 1}) {
    Magnitude factor = of(node.input(index));
    if (node.is("Div") && index == 1) factor.size = 1 / factor.size;
    // In `x / max(norm, 1e-12)`, x is small wherever the norm is. A sum is rarely of nothing but extremes.
    const Value* other = node.input(1 - index);
    const bool cancels = factor.size > 1 && other != nullptr && held_by(*other) == nullptr;
    if (factor.is_extreme && (cancels || has_trait(node, trait::sums_products))) continue;
    product = {product.size * factor.size, product.is_extreme || factor.is_extreme};
  }
  const bool has_large_bias = known_.contains(node.input(2)) && of(node.input(2)).size > product.size;
  return has_large_bias ? of(node.input(2)) : product;
}

Magnitudes::Magnitude Magnitudes::of_mixture(const Node& node) const {
  Magnitude largest{0};
  Magnitude floor{1, true};
  for (const Value* input : node.inputs()) {
    if (input == nullptr || !is_floating(input->type.dtype)) continue;
    const Magnitude own = of(input);
    if (own.size > 1 && is_cap(node, *input)) continue;
    if (own.size > largest.size) largest = own;
    const bool survives = held_by(*input) != nullptr || !has_trait(node, trait::arithmetic);
    if (known_.contains(input) && survives) floor.size = std::min(floor.size, own.size);
  }
  return largest.size > limits_.max || largest.size < limits_.tiny ? largest : floor;
}

}  // namespace suture::editing

#include "verify/rounding.hpp"

#include <algorithm>
#include <cmath>
#include <random>
#include <utility>
#include <vector>

#include "ir/ops/traits.hpp"

namespace suture::verification {
namespace {

/// How many times the reference's own error the candidate may have. Errors of rounding have a long tail, whereas
/// those of quantization level off.
constexpr double rounding_factor = 10;
constexpr double quantization_factor = 3;
/// A relative error above this is never put down to rounding.
constexpr double gross_error = 0.25;
constexpr double gross_quantized_error = 0.5;
/// Enough to move some inputs of a quantized model to the next of their 256 levels.
constexpr double perturbation = 2e-3;

/// 0 unless the value holds quantized levels.
double step_of(const Value* value) {
  const Node* node = value->producer();
  while (node != nullptr && node->input(0) != nullptr &&
         (has_trait(*node, trait::moves_data) || node->is("Relu") || node->is("MaxPool")))
    node = node->input(0)->producer();
  if (node == nullptr) return 0;
  if (node->is("QuantizeLinear")) return 1;
  const Tensor* scale =
      node->is("DequantizeLinear") && node->input(1) != nullptr ? node->input(1)->constant() : nullptr;
  return scale != nullptr && scale->has_numbers() && scale->element_count() == 1 ? std::abs(scale->reals().front()) : 0;
}

std::vector<Tensors> perturbed(std::vector<Tensors> calls, std::size_t seed) {
  std::mt19937_64 random(seed);
  for (Tensors& inputs : calls) {
    for (auto& [name, tensor] : inputs) {
      if (!is_floating(tensor.dtype()) || !tensor.has_numbers()) continue;
      Reals values = tensor.reals();
      // Whole numbers may be counts or masks.
      for (double& value : values)
        value *= value == std::round(value) ? 1 : 1 + uniform(-perturbation, perturbation, random);
      tensor = Tensor::from_reals(tensor.dtype(), tensor.shape(), values);
    }
  }
  return calls;
}

bool is_within(const Deviation& own, const Deviation& theirs, double factor) {
  return std::isfinite(theirs.largest) && own.largest <= factor * theirs.largest && own.rms <= factor * theirs.rms;
}

}  // namespace

Rounding::Rounding(const Reference& reference, const Model& candidate) : reference_(&reference) {
  const Graph& graph = *candidate.graph;
  walk(graph,
       [&](const Node& node) { is_quantized_ |= has_trait(node, trait::quantized) && !node.is("DequantizeLinear"); });
  for (std::size_t index = 0; is_quantized_ && index < graph.outputs().size(); ++index)
    steps_[graph.output_slot(index).name] = step_of(graph.outputs()[index]);
}

bool Rounding::is_gross(const OutputPair& output) const {
  if (!output.got.has_numbers() || !output.expected.has_numbers()) return true;
  const double limit = is_quantized_ ? gross_quantized_error : gross_error;
  return is_floating(output.got.dtype()) && deviation(output.got, output.expected).rms > limit;
}

bool Rounding::explains(const Sample& sample, const OutputPair& output, const Comparison& comparison) {
  if (!output.got.has_numbers() || !output.expected.has_numbers()) return false;
  if (is_a_level_off(output)) return true;
  const bool may_be_rounding = !is_gross(output);
  const bool is_measurable = may_be_rounding && is_floating(output.got.dtype());
  // A run in float64 is slow, and only a cheap one is worth trying in the hope of the very same result.
  if (!may_be_rounding && !reference_->is_onnx()) return false;
  if (const std::optional<Tensor> other = recomputed(sample, output, false)) {
    if (!comparison.difference(output.got, other->cast(output.expected.dtype()))) return true;
    const double factor = is_quantized_ ? quantization_factor : rounding_factor;
    if (is_measurable && is_within(deviation(output.got, *other), deviation(output.expected, *other), factor))
      return true;
  }
  if (!is_quantized_ || !is_measurable) return false;
  Deviation& most = sensitivity_[output.name];
  if (const std::optional<Tensor> nearby = recomputed(sample, output, true)) {
    const Deviation moved = deviation(*nearby, output.expected);
    if (std::isfinite(moved.largest) && moved.rms > most.rms) most = moved;
  }
  return is_within(deviation(output.got, output.expected), most, quantization_factor);
}

bool Rounding::is_noise(const Sample& sample, const OutputPair& output) {
  const std::optional<Tensor> other = recomputed(sample, output, false);
  return other && deviation(*other, output.expected).rms > gross_error / rounding_factor;
}

std::optional<Tensor> Rounding::recomputed(const Sample& sample, const OutputPair& output, bool perturbs_inputs) {
  if (std::exchange(cached_sample_, &sample) != &sample) cached_runs_.clear();
  const auto [entry, is_new] = cached_runs_.try_emplace(perturbs_inputs);
  if (is_new) {
    entry->second = (perturbs_inputs ? reference_->run_in_a_row(perturbed(sample.calls(), sample.index))
                                     : reference_->run_another_way(sample.calls()))
                        .back()
                        .tensors;
  }
  if (output.position >= entry->second.size() ||
      entry->second[output.position].name != sample.expected[output.position].name)
    return std::nullopt;
  Tensor tensor = entry->second[output.position].tensor;
  if (is_complex(tensor.dtype())) tensor = tensor.as_real();
  return tensor.has_numbers() && tensor.shape() == output.expected.shape() ? std::optional(tensor) : std::nullopt;
}

bool Rounding::is_a_level_off(const OutputPair& output) const {
  const auto step = steps_.find(output.name);
  if (step == steps_.end() || step->second == 0) return false;
  const Reals got = output.got.reals();
  const Reals expected = output.expected.reals();
  std::size_t count = 0;
  for (std::size_t at = 0; at < got.size(); ++at) {
    const double levels = std::abs(got[at] - expected[at]) / step->second;
    const bool is_within_a_level = std::abs(levels - std::round(levels)) < 0.01 && levels < 1.5;
    if (!is_within_a_level) return false;
    count += levels > 0.5 ? 1 : 0;
  }
  // Only elements near the middle between two levels may go either way. A wrong rounding mode moves half of all.
  return count <= (got.size() + 9) / 10;
}

}  // namespace suture::verification

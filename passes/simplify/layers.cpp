// What a Conv or a Gemm can take in: a scale and a shift for each channel after it, and padding before it.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/elements.hpp"
#include "passes/simplify/operators.hpp"
#include "rewrite/builder/promotion.hpp"
#include "rewrite/built_in.hpp"

namespace suture::simplification {
namespace {

/// A node with constant weights, whose result has its channels on axis 1.
struct Layer {
  const Node* node;
  const Tensor* weights;
  /// The axis of the weights that runs over the channels of the result.
  std::size_t axis;

  std::int64_t channels() const { return weights->shape()[axis]; }
  std::size_t rank() const { return weights->shape().size(); }
};

std::optional<Layer> layer_before(const Node& reader, const Value* value) {
  for (const std::string_view op : {"Conv", "ConvTranspose", "Gemm"}) {
    const Node* node = private_producer(reader, value, op);
    const Tensor* weights = node && node->input(1) ? node->input(1)->constant() : nullptr;
    if (!weights || weights->shape().size() < 2 || weights->element_count() == 0) continue;
    if (weights->dtype() != DType::float32 && weights->dtype() != DType::float16) continue;
    if (op == "ConvTranspose" && node->attribute_or<std::int64_t>("group", 1) != 1) continue;
    if (op == "Gemm" && node->attribute_or("beta", 1.0) != 1) continue;
    return Layer{node, weights, op == "Conv" || node->attribute_or<std::int64_t>("transB", 0) != 0 ? 0U : 1U};
  }
  return std::nullopt;
}

/// One number for each channel, from a constant that varies along no axis but `axis_from_end`.
std::optional<Reals> per_channel(const Layer& layer, const Value* value, std::size_t axis_from_end) {
  const Tensor* tensor = value ? value->constant() : nullptr;
  if (!tensor || !tensor->has_numbers() || tensor->shape().size() > layer.rank()) return std::nullopt;
  if (tensor->element_count() == 1) return Reals(layer.channels(), tensor->reals().front());
  const Ints& shape = tensor->shape();
  const bool matches = shape.size() >= axis_from_end && shape[shape.size() - axis_from_end] == layer.channels();
  return matches && tensor->element_count() == layer.channels() ? std::optional(tensor->reals()) : std::nullopt;
}

/// The number of consecutive weights that belong to one channel.
std::int64_t run_length(const Layer& layer) {
  const Ints& shape = layer.weights->shape();
  return std::reduce(shape.begin() + layer.axis + 1, shape.end(), std::int64_t{1}, std::multiplies());
}

/// Whether no scaled weight overflows, or shrinks into the subnormal numbers, which have fewer digits.
bool stays_in_range(const Layer& layer, const Reals& scales) {
  const DType dtype = layer.weights->dtype();
  // Reading every weight is slow, and float32 has 30 orders of magnitude to spare around those that work.
  const auto is_moderate = [](double scale) { return std::abs(scale) < 1e4 && std::abs(scale) > 1e-4; };
  if (dtype == DType::float32 && std::ranges::all_of(scales, is_moderate)) return true;
  const FloatLimits limits = float_limits(dtype);
  const std::int64_t run = run_length(layer);
  for (std::int64_t index = 0; const double weight : layer.weights->reals()) {
    const double scaled = std::abs(weight * scales[index++ / run % layer.channels()]);
    if (!std::isfinite(scaled) || scaled > limits.max) return false;
    if (scaled != 0 && scaled < std::min(limits.tiny, std::abs(weight))) return false;
  }
  return true;
}

Tensor scaled_weights(const Layer& layer, Reals scales) {
  const Ints& shape = layer.weights->shape();
  const std::int64_t run = run_length(layer);
  const auto compute = [weights = layer.weights->cast(DType::float32), scales = std::move(scales), run] {
    std::string bytes = weights.bytes();
    elements::scale_runs(bytes, scales, run);
    return bytes;
  };
  return Tensor::deferred(DType::float32, shape, compute).cast(layer.weights->dtype());
}

Value* named_constant(const Tensor& tensor, const std::string& name) {
  Value& value = Val(tensor).value();
  value.name = name;
  return &value;
}

/// The layer, with its result times `scales` plus `shifts`.
Results absorb(const Layer& layer, const Reals& scales, const Reals& shifts) {
  const Node& node = *layer.node;
  std::optional<Reals> bias = node.input(2) ? per_channel(layer, node.input(2), 1) : Reals(layer.channels());
  const bool rescales = std::ranges::count(scales, 1.0) != std::ssize(scales);
  if (!bias || (rescales && node.input(1)->uses().size() > 1)) return Results::no_match();
  if (rescales && !stays_in_range(layer, scales)) return Results::no_match();
  for (std::size_t channel = 0; channel < bias->size(); ++channel) {
    double& shift = (*bias)[channel];
    shift = shift * scales[channel] + shifts[channel];
    if (!std::isfinite(shift) || std::abs(shift) > float_limits(layer.weights->dtype()).max) return Results::no_match();
  }
  const std::string& name = node.input(1)->name;
  std::vector<Value*> inputs{node.input(0),
                             rescales ? named_constant(scaled_weights(layer, scales), name) : node.input(1)};
  if (node.input(2) || std::ranges::count(*bias, 0.0) != std::ssize(*bias)) {
    const Tensor tensor = Tensor::from_reals(layer.weights->dtype(), {layer.channels()}, *bias);
    inputs.push_back(named_constant(tensor, node.input(2) ? node.input(2)->name : name + "_bias"));
  }
  return rebuilt(node, std::move(inputs));
}

Results batch_norm(const Call& call) {
  const Node& node = *call.node;
  const std::optional<Layer> layer = layer_before(node, node.input(0));
  if (!layer || node.outputs().size() != 1 || node.attribute_or<std::int64_t>("training_mode", 0) != 0)
    return Results::no_match();
  if (node.attribute_or<std::int64_t>("is_test", 1) == 0) return Results::no_match();
  const auto statistic = [&](std::size_t input) { return per_channel(*layer, node.input(input), 1); };
  auto scales = statistic(1);
  auto shifts = statistic(2);
  const auto means = statistic(3);
  const auto variances = statistic(4);
  if (!scales || !shifts || !means || !variances) return Results::no_match();
  const double epsilon = call["epsilon"].real();
  for (std::size_t channel = 0; channel < scales->size(); ++channel) {
    (*scales)[channel] /= std::sqrt((*variances)[channel] + epsilon);
    (*shifts)[channel] -= (*means)[channel] * (*scales)[channel];
  }
  return absorb(*layer, *scales, *shifts);
}

Results scale_or_shift(const Call& call) {
  const Node& node = *call.node;
  for (std::size_t side = 0; side < 2 && node.signature().since_version >= 7; ++side) {
    const std::optional<Layer> layer = layer_before(node, node.input(side));
    const auto numbers = layer ? per_channel(*layer, node.input(1 - side), layer->rank() - 1) : std::nullopt;
    if (!numbers) continue;
    return node.is("Mul") ? absorb(*layer, *numbers, Reals(numbers->size(), 0))
                          : absorb(*layer, Reals(numbers->size(), 1), *numbers);
  }
  return Results::no_match();
}

Results padded_convolution(const Call& call) {
  const Node& node = *call.node;
  Node* inner = private_producer(node, node.input(0), "Pad");
  const std::string auto_pad = node.attribute_or<std::string>("auto_pad", "NOTSET");
  if (!inner || (auto_pad != "NOTSET" && auto_pad != "VALID") || inner->input(3)) return Results::no_match();
  const Call pad = Call::of(*inner);
  const bool fills_zeros =
      inner->input(2) ? is_filled_with(inner->input(2), 0) : inner->attribute_or("value", 0.0) == 0;
  if (!fills_zeros || pad["mode"].text() != "constant" || pad["pads"].is_none() || !pad["pads"].is_constant())
    return Results::no_match();
  const Ints added = pad["pads"].integers();
  const std::size_t rank = added.size() / 2;
  if (rank < 3) return Results::no_match();
  Ints pads = node.attribute_or("pads", Ints(2 * (rank - 2)));
  for (std::size_t index = 0, next = 0; index < added.size(); ++index) {
    const bool is_spatial = index % rank >= 2;
    if (added[index] < 0 || (is_spatial ? next == pads.size() : added[index] != 0)) return Results::no_match();
    if (is_spatial) pads[next++] += added[index];
  }
  std::vector<Value*> inputs(node.inputs().begin(), node.inputs().end());
  inputs.front() = inner->input(0);
  std::vector<Attribute> changed{{"pads", pads}};
  if (auto_pad == "VALID") changed.push_back({"auto_pad", std::string("NOTSET")});
  return rebuilt(node, std::move(inputs), changed);
}

const BuiltInRules rules{Phase::simplify,
                         {{.root = "BatchNormalization", .apply = batch_norm, .name = "batch_norm"},
                          {.root = "Mul", .apply = scale_or_shift, .name = "layer_scale"},
                          {.root = "Add", .apply = scale_or_shift, .name = "layer_bias"},
                          {.root = "Conv", .apply = padded_convolution, .name = "conv_pad"}}};

}  // namespace
}  // namespace suture::simplification

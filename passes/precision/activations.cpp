#include "passes/precision/activations.hpp"

#include <algorithm>
#include <cmath>

#include "ir/ops/traits.hpp"
#include "ir/search.hpp"
#include "passes/precision/exceptions.hpp"
#include "passes/precision/stored_weights.hpp"
#include "support/fail.hpp"

namespace suture::editing {
namespace {

/// Where rounding is optional, it is left out if it would change the elements by more than this share of their size.
constexpr double max_optional_error = 0.04;

bool is_activation(const Value* value) {
  if (value == nullptr || value->type.dtype != DType::float32) return false;
  const Node* producer = value->producer();
  return (producer != nullptr && producer->is("Transpose") ? producer->input(0) : value)->constant() == nullptr;
}

/// Whether its results are among the numbers of its first input, or between them.
bool keeps_range(const Node& node) {
  return has_trait(node, trait::moves_data) || node.is("MaxPool") || node.is("GlobalMaxPool") ||
         (node.is("Resize") && node.attribute_or<std::string>("mode", "nearest") != "cubic");
}

/// Whether runtimes have an integer kernel for it that takes a new scale for its result.
bool rescales(const Node& node) {
  return node.is("Add") || node.is("Mul") || node.is("Concat") || node.is("AveragePool") ||
         node.is("GlobalAveragePool") || node.is("ReduceMean") || node.is("Sigmoid") || node.is("HardSigmoid") ||
         node.is("HardSwish") || node.is("LeakyRelu") || node.is("Relu") || node.is("Clip");
}

/// A product of two activations. One over a single element, as of positions and frequencies, needs all its digits.
bool is_attention_product(const Node& node) {
  if (!node.is("MatMul") || !std::ranges::all_of(node.inputs(), is_activation)) return false;
  const std::optional<Shape>& shape = node.input(0)->type.shape;
  return shape && !shape->empty() && shape->back() != 1;
}

/// The bias of a layer, if it is a constant with one number for each channel and is added as it is.
const Tensor* bias_of(const Node& layer, std::size_t channels) {
  const Tensor* bias = layer.input(2) != nullptr ? layer.input(2)->constant() : nullptr;
  const bool is_plain = layer.attribute_or("alpha", 1.0) == 1 && layer.attribute_or("beta", 1.0) == 1;
  if (bias == nullptr || !is_plain || !has_trait(layer, trait::linear_layer) || bias->shape().size() != 1)
    return nullptr;
  return layer.is("ConvTranspose") || std::cmp_equal(bias->element_count(), channels) ? bias : nullptr;
}

}  // namespace

ActivationQuantizer::ActivationQuantizer(const Editor& editor, const std::vector<Weight>& weights,
                                         const edits::Quantize& edit)
    : editor_(editor), edit_(edit), is_symmetric_(needs_symmetric_levels(editor.context.target)) {
  std::vector<Value*> inputs;
  for (const Weight& weight : weights) {
    for (const auto& [node, kind] : weight.readers) {
      if (node->graph().owner() != nullptr || !has_trait(*node, trait::sums_products)) continue;
      if (kind == WeightReader::Kind::other && !node->is("ConvTranspose")) continue;
      if (!is_activation(node->input(0))) continue;
      weighted_.insert(node);
      inputs.push_back(node->input(0));
    }
  }
  for (const Node* node : upstream(inputs, [](const Value&) { return true; })) before_layers_.insert(node);
  plan([](const Value&, Need) { return numeric::Levels{}; });
}

std::vector<const Value*> ActivationQuantizer::candidates() const { return {order_.begin(), order_.end()}; }

void ActivationQuantizer::quantize(const Histograms& histograms) {
  plan([&](const Value& value, Need need) -> std::optional<numeric::Levels> {
    const numeric::Histogram& histogram = histograms.at(&value);
    if (!histogram.is_finite() && need != Need::optional)
      fail(Status::model, "on the data, `{}` is not finite. Pass the layers around it to --except.", value.name);
    if (!histogram.is_finite()) return std::nullopt;
    if (need == Need::unclipped) return histogram.roomy_levels(is_symmetric_);
    const numeric::Levels levels = histogram.best_levels(is_symmetric_);
    return need == Need::required || histogram.relative_error(levels) <= max_optional_error ? std::optional(levels)
                                                                                            : std::nullopt;
  });
  for (const Node* layer : layers_) {
    if (weighted_.contains(layer)) input_levels_[layer] = rounded_.at(layer->input(0)).levels;
  }
  insert();
}

void ActivationQuantizer::plan(const Judge& judge) {
  rounded_.clear();
  order_.clear();
  layers_.clear();
  for (Node& node : editor_.graph()) {
    if (is_excepted(node, edit_.exceptions)) continue;
    if (weighted_.contains(&node) || (is_attention_product(node) && before_layers_.contains(&node))) {
      plan_layer(node, judge);
    } else if (before_layers_.contains(&node) && is_integer_result(node.input(0))) {
      plan_follower(node, judge);
    }
  }
}

void ActivationQuantizer::plan_layer(Node& node, const Judge& judge) {
  const bool has_weight = weighted_.contains(&node);
  std::vector<std::pair<Value*, numeric::Levels>> inputs;
  for (Value* input : node.inputs().first(has_weight ? 1 : 2)) {
    if (rounded_.contains(input)) continue;
    const std::optional<numeric::Levels> levels = judge(*input, has_weight ? Need::required : Need::optional);
    if (!levels) return;
    inputs.emplace_back(input, *levels);
  }
  for (const auto& [input, levels] : inputs) add(*input, {levels});
  layers_.insert(&node);
  // An NPU takes a layer with a weight only if its result is rounded too. ONNX Runtime has products that give floats.
  const bool may_give_floats =
      !has_weight || ((node.is("MatMul") || node.is("Gemm")) &&
                      editor_.context.target.has_operator("com.microsoft::MatMulIntegerToFloat"));
  if (before_layers_.contains(&node)) {
    round_result(node, may_give_floats ? Need::optional : Need::required, judge);
  } else if (!may_give_floats) {
    round_result(node, Need::unclipped, judge);
  }
}

void ActivationQuantizer::plan_follower(Node& node, const Judge& judge) {
  const auto is_ready = [&](const Value* input) {
    return input == nullptr || !is_floating(input->type.dtype) || is_integer_result(input) || node.is("Clip");
  };
  if (keeps_range(node)) {
    for (Value* output : node.outputs()) {
      if (is_activation(output)) add(*output, rounded_.at(node.input(0)));
    }
  } else if (rescales(node) && std::ranges::all_of(node.inputs(), is_ready)) {
    round_result(node, Need::required, judge);
  }
}

/// A Relu or a Clip that follows becomes part of the rounding, so that no levels are spent on what it cuts off.
void ActivationQuantizer::round_result(Node& node, Need need, const Judge& judge) {
  Value* result = &node.output();
  if (result->uses().size() == 1 && result->uses()[0].index == 0) {
    const Node& next = *result->uses()[0].user;
    if ((next.is("Relu") || next.is("Clip")) && &next.graph() == &node.graph()) result = &next.output();
  }
  if (const std::optional<numeric::Levels> levels = judge(*result, need)) add(*result, {*levels, true});
}

void ActivationQuantizer::add(Value& value, Rounded rounded) {
  if (rounded_.emplace(&value, rounded).second) order_.push_back(&value);
}

bool ActivationQuantizer::is_integer_result(const Value* value) const {
  const auto found = rounded_.find(value);
  return found != rounded_.end() && found->second.is_result;
}

const numeric::Levels* ActivationQuantizer::input_levels(const Node& layer) const {
  return input_levels_.contains(&layer) ? &input_levels_.at(&layer) : nullptr;
}

std::vector<float> ActivationQuantizer::scale_floors(const Node& layer, std::size_t channels) const {
  const Tensor* bias = bias_of(layer, channels);
  std::vector<float> floors;
  if (bias == nullptr || input_levels(layer) == nullptr) return floors;
  // Half of int32 is left for the sum of the products.
  for (const double number : bias->reals())
    floors.push_back(static_cast<float>(std::abs(number) / input_levels(layer)->scale / 0x1p30));
  return floors;
}

void ActivationQuantizer::quantize_bias(Node& layer, std::span<const float> weight_scales) const {
  const Tensor* bias = bias_of(layer, weight_scales.size());
  if (bias == nullptr || input_levels(layer) == nullptr) return;
  const bool has_one_scale = layer.is("ConvTranspose");
  Reals scales;
  Ints codes;
  for (const double number : bias->reals()) {
    scales.push_back(weight_scales[has_one_scale ? 0 : scales.size()] * input_levels(layer)->scale);
    codes.push_back(scales.back() > 0 ? std::llround(number / scales.back()) : 0);
  }
  if (has_one_scale) scales.resize(1);
  const Ints scale_shape = has_one_scale ? Ints{} : bias->shape();
  const std::string name = layer.input(2)->name;
  Graph& graph = editor_.graph();
  Node& node =
      insert_node(editor_, layer, "DequantizeLinear",
                  {&graph.add_initializer(name + ".quantized", Tensor::from_ints(DType::int32, bias->shape(), codes)),
                   &graph.add_initializer(name + ".scale", Tensor::from_reals(DType::float32, scale_shape, scales)),
                   &graph.add_initializer(name + ".zero_point",
                                          Tensor::from_ints(DType::int32, scale_shape, Ints(scales.size())))});
  node.set_attribute("axis", std::int64_t{0});
  layer.set_input(2, &node.output());
}

void ActivationQuantizer::insert() const {
  Graph& graph = editor_.graph();
  for (Value* value : order_) {
    const auto& [levels, is_result] = rounded_.at(value);
    const Tensor zero = is_symmetric_ ? Tensor::from_ints(DType::int8, {}, {0})
                                      : Tensor::from_ints(DType::uint8, {}, {levels.zero_point});
    Value* scale =
        &graph.add_initializer(value->name + ".scale", Tensor::from_reals(DType::float32, {}, {levels.scale}));
    Value* zero_point = &graph.add_initializer(value->name + ".zero_point", zero);
    const std::vector<Use> uses = value->uses();
    const Node* producer = value->producer();
    Node& position = producer == nullptr           ? *graph.begin()
                     : producer->next() != nullptr ? *producer->next()
                                                   : graph.exit();
    Value& codes = insert_node(editor_, position, "QuantizeLinear", {value, scale, zero_point}).output();
    Value& rounded = insert_node(editor_, position, "DequantizeLinear", {&codes, scale, zero_point}).output();
    codes.name = value->name + ".quantized";
    rounded.name = value->name + ".dequantized";
    for (const Use& use : uses) {
      if (is_result || layers_.contains(use.user)) use.user->set_input(use.index, &rounded);
    }
  }
}

}  // namespace suture::editing

// The measuring is done by nodes that are added to a copy of the model, so that only a few numbers leave the runtime.

#include "passes/precision/float16_risks.hpp"

#include <algorithm>
#include <cmath>

#include "ir/clone.hpp"
#include "ir/ops/traits.hpp"
#include "passes/precision/calibration.hpp"
#include "support/fail.hpp"

namespace suture::editing {
namespace {

/// Half of what float16 holds, as other data may be larger.
constexpr double largest_safe = 32752;
/// Below this, float16 has fewer digits.
constexpr double smallest_normal = 0x1p-14;
/// Rounding alone changes a tensor by about 0.0002 of its norm.
constexpr double max_relative_error = 0.01;

/// What the runs have shown of one value.
struct Figures {
  double largest = 0;
  double norm = 0;
  /// Of the change that comes from rounding the inputs of its node.
  double error_norm = 0;
};

class Instruments {
 public:
  Instruments(const Editor& editor, const Recast& recast) : editor_(editor), recast_(recast), probe_(editor) {}

  std::unordered_map<const Value*, Figures> measure() {
    for (const Value* input : fed_inputs(editor_.graph())) watch(*input);
    for (Node& node : editor_.graph()) {
      for (const Value* output : node.outputs()) watch(*output);
      if (can_repeat(node)) watch_rounding(node);
    }
    std::vector<Value*> results(gauges_.size());
    std::ranges::transform(gauges_, results.begin(), &Gauge::result);
    std::unordered_map<const Value*, Figures> figures;
    probe_.run(results, [&](const Tensors& tensors) {
      for (std::size_t index = 0; const Gauge& gauge : gauges_) {
        const double number = tensors.at(index++).tensor.reals().at(0);
        double& known = figures[gauge.value].*gauge.figure;
        known = gauge.figure == &Figures::largest ? std::max(known, number) : std::hypot(known, number);
      }
    });
    return figures;
  }

 private:
  struct Gauge {
    const Value* value;
    double Figures::* figure;
    Value* result;
  };

  static bool is_watched(const Value& value) {
    return value.type.is_tensor() && value.type.dtype == DType::float32 && !value.constant() && !value.uses().empty();
  }

  bool can_repeat(const Node& node) const {
    return recast_.nodes.contains(&node) && node.subgraphs().empty() && !node.outputs().empty() &&
           is_watched(node.output()) &&
           !has_trait(node, trait::random | trait::moves_data | trait::data_dependent_size);
  }

  Value* op(std::string_view name, std::vector<Value*> inputs) const {
    return &probe_.graph().append(*onnx_signature(name, editor_.opset()), std::move(inputs)).output();
  }

  Value* number(double value) const {
    return &probe_.graph().add_initializer("", Tensor::from_reals(DType::float32, {}, {value}));
  }

  /// `x` where `like` is an ordinary number, and 0 where that is infinite or the fill of a mask.
  Value* unmasked(Value* x, Value* like) const {
    return op("Where", {op("And", {op("Greater", {like, mask_}), op("Less", {like, infinite_})}), x, zero_});
  }

  /// Of all elements, and 0 if there are none.
  Value* reduced(std::string_view reduction, Value* x) const {
    Value* all = op("Concat", {op("Reshape", {x, flat_}), op("Reshape", {zero_, flat_})});
    all->producer()->set_attribute("axis", std::int64_t{0});
    return op(reduction, {all});
  }

  void watch(const Value& value) {
    if (!is_watched(value)) return;
    Value* copy = &probe_.copy_of(value);
    Value* ordinary = unmasked(copy, copy);
    gauges_.push_back({&value, &Figures::largest, reduced("ReduceMax", op("Abs", {ordinary}))});
    gauges_.push_back({&value, &Figures::norm, reduced("ReduceL2", ordinary)});
  }

  /// Computes the node again from inputs that are rounded to float16. Those of a layer's weights are too many.
  void watch_rounding(Node& node) {
    Node& exit = probe_.graph().exit();
    ValueMap inputs;
    for (std::size_t index = 0; index < node.inputs().size(); ++index) {
      const Value* input = node.input(index);
      if (input == nullptr) continue;
      Value* copy = inputs[input] = &probe_.copy_of(*input);
      const bool is_weight = input->constant() != nullptr && has_trait(node, trait::sums_products | trait::recurrent);
      if (is_weight || input->type.dtype != DType::float32 || !recast_.is_wanted_by({&node, index})) continue;
      Value& rounded = editor_.cast(editor_.cast(*copy, DType::float16, exit), DType::float32, exit);
      inputs[input] = op("Where", {op("Greater", {copy, mask_}), &rounded, copy});
    }
    Node& again = clone_before(exit, node, inputs);
    Value* exact = &probe_.copy_of(node.output());
    gauges_.push_back({&node.output(), &Figures::error_norm,
                       reduced("ReduceL2", unmasked(op("Sub", {&again.output(), exact}), exact))});
  }

  const Editor& editor_;
  const Recast& recast_;
  Probe probe_;
  std::vector<Gauge> gauges_;
  Value* zero_ = number(0);
  Value* mask_ = number(-9e8);
  Value* infinite_ = number(1e38);
  Value* flat_ = &probe_.graph().add_initializer("", Tensor::from_ints(DType::int64, {1}, {-1}));
};

}  // namespace

Float16Risks find_float16_risks(const Editor& editor, const Recast& recast) {
  if (editor.opset() < 9)
    fail(Status::model, "--data needs opset 9 or later to measure the model. Run `suture fix --opset 13` first.");
  const std::unordered_map<const Value*, Figures> figures = Instruments(editor, recast).measure();
  const auto largest = [&](const Value* value) { return figures.contains(value) ? figures.at(value).largest : 0; };
  Float16Risks risks;
  for (const Node& node : editor.graph()) {
    std::vector<Value*> values = operands(node);
    values.insert(values.end(), node.outputs().begin(), node.outputs().end());
    for (const Value* value : values) {
      const double size = largest(value);
      if (size == 0 || (size >= smallest_normal && size <= largest_safe)) continue;
      risks.values.insert(value);
      risks.nodes.emplace(&node, size > 1 ? "overflow" : "vanish");
    }
  }

  // A node that loses digits needs its inputs unrounded. So do the nodes that merely pass those inputs on to it, which
  // shows in their having inputs of the same size.
  const auto carriers = [&](const Value& value) {
    std::vector<const Value*> inputs;
    const Node* producer = value.producer();
    if (producer == nullptr || has_trait(*producer, trait::sums_products)) return inputs;
    std::ranges::copy_if(producer->inputs(), std::back_inserter(inputs), [&](const Value* input) {
      return largest(input) > 0.8 * largest(&value) && 0.8 * largest(input) < largest(&value);
    });
    return inputs;
  };
  for (const Node& node : editor.graph()) {
    const auto seen = node.outputs().empty() ? figures.end() : figures.find(&node.output());
    if (seen == figures.end() || seen->second.error_norm <= max_relative_error * seen->second.norm) continue;
    if (risks.nodes.contains(&node)) continue;
    constexpr std::string_view risk = "lose too many digits";
    risks.nodes.emplace(&node, risk);
    for (std::vector<const Value*> pending(node.inputs().begin(), node.inputs().end()); !pending.empty();) {
      const Value* value = pending.back();
      pending.pop_back();
      if (!figures.contains(value) || !risks.values.insert(value).second) continue;
      risks.nodes.emplace(value->producer(), risk);
      std::ranges::copy(carriers(*value), std::back_inserter(pending));
    }
  }
  return risks;
}

}  // namespace suture::editing

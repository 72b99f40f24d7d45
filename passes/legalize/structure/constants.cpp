// Constants in the forms that a target can hold.

#include "passes/legalize/structure/constants.hpp"

#include <algorithm>
#include <cmath>

#include "analysis/shapes/infer.hpp"
#include "ir/bodies.hpp"
#include "pipeline/pass.hpp"

namespace suture::structure {
namespace {

/// A finite number that is too large becomes this share of the largest, so that it still differs from an infinity.
constexpr double finite_share = 0.9375;

void saturate(Model& model, Context& context) {
  const double largest = context.target.largest_float;
  walk_graphs(*model.graph, [&](const Graph& graph) {
    for (Value* weight : graph.initializers()) {
      const Tensor& tensor = *weight->initializer();
      if (!is_floating(tensor.dtype()) || !tensor.has_numbers()) continue;
      Reals numbers = tensor.reals();
      bool has_changed = false;
      for (double& number : numbers) {
        if (std::isnan(number) || std::abs(number) <= largest) continue;
        number = std::copysign(std::isinf(number) ? largest : largest * finite_share, number);
        has_changed = true;
      }
      if (!has_changed) continue;
      weight->set_initializer(Tensor::from_reals(tensor.dtype(), tensor.shape(), numbers));
      ++context.report.changes["saturated_constants"];
    }
  });
}

const RegisterPass pass{{
    .name = "saturate",
    .guarantee = "no constant is beyond the target's largest float",
    .run = saturate,
    .applies = [](const Model&, const Context& context) { return context.target.largest_float > 0; },
}};

/// The writer would make one initializer of tensors that share their storage.
Tensor untied(const Tensor& tensor) {
  return Tensor::deferred(tensor.dtype(), tensor.shape(), [tensor] { return tensor.bytes(); });
}

Value& add(Node& position, const char* op, int opset, std::vector<Value*> inputs,
           std::vector<Attribute> attributes = {}) {
  Node& node = position.graph().insert_before(position, *onnx_signature(op, opset), std::move(inputs));
  node.attributes = std::move(attributes);
  infer_node(node);
  return node.output();
}

/// Chooses between two copies of the constant, by the first element of a graph input.
Value& as_result(Value& constant, Value& input, int opset) {
  Graph& graph = input.graph();
  const auto integers = [&](const Ints& numbers) {
    return &graph.add_initializer("", Tensor::from_ints(DType::int64, {std::ssize(numbers)}, numbers));
  };
  const Tensor tensor = *constant.constant();
  Value& row = graph.add_initializer("", tensor.reshaped({1, tensor.element_count()}));
  Value& all = add(graph.exit(), "Reshape", opset, {&input, integers({1, -1})});
  Value& first = add(graph.exit(), "Slice", opset, {&all, integers({0}), integers({1}), integers({1})});
  Value& chosen = add(graph.exit(), "Where", opset, {&add(graph.exit(), "Equal", opset, {&first, &first}), &row, &row});
  if (tensor.shape().empty()) return add(graph.exit(), "ReduceMax", opset, {&chosen}, {{"keepdims", 0}});
  return add(graph.exit(), "Reshape", opset, {&chosen, integers(tensor.shape())});
}

/// An input without axes cannot be reshaped there, but it can be broadcast against a constant.
void broadcast_scalar(Value& input, int opset) {
  const std::vector<Use> uses = input.uses();
  if (uses.empty()) return;
  Graph& graph = input.graph();
  Value& one = graph.add_initializer("", Tensor::from_ints(DType::int64, {1, 1}, {1}).cast(input.type.dtype));
  Value& matrix = add(*graph.begin(), "Mul", opset, {&input, &one});
  for (const Use& use : uses) {
    if (use.user->is("Reshape")) use.user->set_input(use.index, &matrix);
  }
}

}  // namespace

void privatize_constants(Model& model, const Target& target) {
  Graph& graph = *model.graph;
  const int opset = model.opset();
  for (std::size_t index = 0; index < graph.outputs().size() && !graph.inputs().empty(); ++index) {
    Value& output = *graph.outputs()[index];
    if (output.constant() != nullptr) graph.set_output(index, as_result(output, *graph.inputs().front(), opset));
  }
  for (Value* input : graph.inputs()) {
    if (target.min_rank > 1 && input->type.shape == Shape{}) broadcast_scalar(*input, opset);
  }
  const DType held = target.stand_in(DType::boolean);
  for (Node* node : all_nodes(graph)) {
    for (std::size_t index = 0; index < node->inputs().size(); ++index) {
      const Value* input = node->input(index);
      if (input == nullptr || input->constant() == nullptr) continue;
      if (input->type.dtype == DType::boolean && held != DType::boolean) {
        Ints sizes = input->constant()->shape();
        sizes.insert(sizes.begin(), target.min_rank - std::min(target.min_rank, sizes.size()), 1);
        Value& numbers = graph.add_initializer(input->name, untied(input->constant()->cast(held).reshaped(sizes)));
        node->set_input(index,
                        &add(*node, "Cast", opset, {&numbers}, {{"to", static_cast<std::int64_t>(DType::boolean)}}));
      } else if (input->constant()->has_numbers()) {
        node->set_input(index, &graph.add_initializer(input->name, untied(*input->constant())));
      }
    }
  }
  graph.remove_unused_initializers();
}

}  // namespace suture::structure

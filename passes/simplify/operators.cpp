#include "passes/simplify/operators.hpp"

#include <algorithm>

#include "analysis/shapes/infer.hpp"
#include "ir/placeholder.hpp"
#include "rewrite/builder/builder.hpp"
#include "rewrite/builder/onnx_call.hpp"

namespace suture::simplification {

bool is_plain_computation(const Node& node) {
  return node.is_standard() && node.subgraphs().empty() && !is_random(node) && !node.is("QuantizeLinear") &&
         !node.is("DequantizeLinear");
}

bool have_same_shape(const Value& a, const Value& b) { return a.type.shape && a.type.shape == b.type.shape; }

Node* private_producer(const Node& reader, const Value* value, std::string_view op) {
  Node* producer = value ? value->producer() : nullptr;
  return producer && producer->is(op) && &producer->graph() == &reader.graph() && value->uses().size() == 1 ? producer
                                                                                                            : nullptr;
}

bool is_filled_with(const Value* value, double number) {
  constexpr std::int64_t max_read = 1 << 16;
  const Tensor* tensor = value ? value->constant() : nullptr;
  return tensor && tensor->has_numbers() && tensor->element_count() <= max_read &&
         std::ranges::all_of(tensor->reals(), [&](double element) { return element == number; });
}

Val rebuilt(const Node& node, std::vector<Value*> inputs, const std::vector<Attribute>& changed) {
  Node& copy = Builder::current().insert(node.signature(), std::move(inputs), 1);
  copy.attributes = node.attributes;
  copy.annotations = node.annotations;
  for (const Attribute& attribute : changed) copy.set_attribute(attribute.name, attribute.value);
  if (std::optional<std::string> contradiction = infer_node(copy)) decline(std::move(*contradiction));
  return Val::of(&copy.output());
}

Val native_op(std::string_view name, Val x, const Keywords& lists) {
  return build_onnx_node(*onnx_signature(name, target_opset()), {x}, lists, 1).front();
}

std::vector<Rule> rules_for(const std::vector<std::string_view>& roots, const std::string& name,
                            Results (*apply)(const Call&)) {
  std::vector<Rule> rules;
  rules.reserve(roots.size());
  for (const std::string_view root : roots) rules.push_back({.root = std::string(root), .apply = apply, .name = name});
  return rules;
}

}  // namespace suture::simplification

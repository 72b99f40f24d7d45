#include "run/loadable.hpp"

#include <algorithm>
#include <utility>

#include "analysis/shapes/infer.hpp"
#include "ir/bodies.hpp"
#include "ir/clone.hpp"

namespace suture {
namespace {

Value& cast_before(Node& position, Value& value, DType dtype) {
  Node& cast = position.graph().insert_before(position, *onnx_signature("Cast", runtime_opset), {&value});
  cast.set_attribute("to", static_cast<std::int64_t>(dtype));
  return cast.output();
}

/// Makes the node compute in `wide` wherever it has a 16-bit float.
void widen(Node& node, DType wide) {
  for (std::size_t index = 0; index < node.inputs().size(); ++index) {
    Value* input = node.input(index);
    if (input != nullptr && is_half(input->type.dtype)) node.set_input(index, &cast_before(node, *input, wide));
  }
  for (Value* output : node.outputs()) {
    if (!is_half(output->type.dtype)) continue;
    const std::vector<Use> uses = output->uses();
    Value& narrow =
        cast_before(node.next() != nullptr ? *node.next() : node.graph().exit(), *output, output->type.dtype);
    for (const Use& use : uses) use.user->set_input(use.index, &narrow);
    narrow.name = std::exchange(output->name, "wide");
    narrow.type = std::exchange(output->type, {});
  }
}

/// The runtime has no kernel for Swish, and ONNX gives its function body only for this opset.
constexpr int swish_opset = 24;

void convert_down(Node& node) {
  if (node.is("Swish")) {
    const AttributeValue alpha = *node.attribute("alpha");
    node.set_attribute("alpha", alpha);
    return node.set_signature(open_signature("com.microsoft", "QuickGelu"));
  }
  const Signature& signature = node.signature();
  if (!signature.domain.empty() || signature.since_version <= runtime_opset) return;
  const bool stashes_float64 = node.attribute_or<std::int64_t>("stash_type", 0) == static_cast<int>(DType::float64);
  widen(node, stashes_float64 ? DType::float64 : DType::float32);
  node.remove_attribute("stash_type");
  // The operators that are new in opset 27 were ONNX Runtime's own before, under the same names.
  const Signature* older = onnx_signature(signature.op_type, runtime_opset);
  node.set_signature(older != nullptr ? *older : open_signature("com.microsoft", signature.op_type));
}

bool is_too_new(const Opsets& opsets) { return opsets.contains("") && opsets.at("") > runtime_opset; }

}  // namespace

bool is_too_new_to_load(const Model& model) {
  const auto has_swish = [](const Graph* body) {
    return any_node(*body, [](const Node& node) { return node.is("Swish"); });
  };
  if (model.opset() > swish_opset && std::ranges::any_of(bodies_of(model), has_swish)) return true;
  return is_too_new(model.opsets) || std::ranges::any_of(model.functions, is_too_new, &Function::opsets);
}

Model loadable_copy(const Model& model) {
  Model copy = clone(model);
  infer_model(copy);
  for (const Graph* body : bodies_of(copy)) walk(*body, convert_down);
  if (is_too_new(copy.opsets)) copy.opsets[""] = runtime_opset;
  for (Function& function : copy.functions) {
    if (is_too_new(function.opsets)) function.opsets[""] = runtime_opset;
  }
  return copy;
}

}  // namespace suture

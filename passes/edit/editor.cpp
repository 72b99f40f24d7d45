// What the edits have in common.

#include <algorithm>
#include <range/v3/range/conversion.hpp>
#include <unordered_set>

#include "ir/dead_code.hpp"
#include "ir/search.hpp"
#include "passes/edit/steps.hpp"
#include "passes/legalize/retarget.hpp"
#include "passes/lower/placeholder_types.hpp"
#include "passes/repair/inline_functions.hpp"

namespace suture::editing {

int Editor::opset() const { return model.opsets.contains("") ? model.opsets.at("") : rule_opset; }

std::vector<Contradiction> Editor::infer() const {
  return infer_model(model, {.unknown_operator = [&](Node& node) { return infer_by_lowering(node, rules); }});
}

void Editor::prune() const {
  remove_dead_code(graph());
  const auto called = called_functions(model) | ranges::to<std::unordered_set>();
  std::erase_if(model.functions, [&](const Function& function) { return !called.contains(&function); });
}

void Editor::settle_opset() const { retarget_at_least(model, opset(), report, Kernels::keep); }

void Editor::inline_functions(const std::function<bool(const Node&)>& holds) const {
  const std::size_t count = model.functions.size();
  inline_functions_holding(model, holds, report);
  if (model.functions.size() == count) return;
  report.note("Functions were inlined, as the edit depends on the types at each call.");
  infer();
  settle_opset();
}

Value& Editor::cast(Value& value, DType dtype, Node& position) const {
  Node& node = position.graph().insert_before(position, *onnx_signature("Cast", opset()), {&value});
  node.set_attribute("to", static_cast<std::int64_t>(dtype));
  node.output().type = Type::tensor(dtype, value.type.shape);
  return node.output();
}

void for_each_type(Graph& graph, const std::function<void(Type&)>& visit) {
  walk_graphs(graph, [&](Graph& each) {
    for (Value* input : each.inputs()) visit(input->type);
    for (const Node& node : each) {
      for (Value* output : node.outputs()) visit(output->type);
    }
    for (std::size_t index = 0; index < each.outputs().size(); ++index) visit(each.output_slot(index).declared);
  });
}

std::vector<Value*> fed_inputs(const Graph& graph) {
  std::vector<Value*> fed = graph.inputs();
  std::erase_if(fed, [](const Value* input) { return input->initializer() != nullptr; });
  return fed;
}

}  // namespace suture::editing

// What the edits have in common.

#include <algorithm>
#include <range/v3/range/conversion.hpp>
#include <range/v3/view/filter.hpp>
#include <unordered_set>

#include "ir/bodies.hpp"
#include "ir/dead_code.hpp"
#include "ir/inline_functions.hpp"
#include "ir/search.hpp"
#include "passes/edit/steps.hpp"
#include "passes/legalize/legalize.hpp"
#include "passes/lower/placeholder_types.hpp"

namespace suture::editing {

std::vector<Contradiction> Editor::infer() const { return infer_with_placeholders(model, options); }

void Editor::prune() const {
  remove_dead_code(graph());
  const auto called = called_functions(model) | ranges::to<std::unordered_set>();
  std::erase_if(model.functions, [&](const Function& function) { return !called.contains(&function); });
}

void Editor::settle_opset() const { legalize_at_least(model, opset(), context); }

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
  for (Value* value : inputs_and_results(graph)) visit(value->type);
  walk_graphs(graph, [&](Graph& each) {
    for (std::size_t index = 0; index < each.outputs().size(); ++index) visit(each.output_slot(index).declared);
  });
}

std::vector<Value*> fed_inputs(const Graph& graph) {
  return graph.inputs() | ranges::views::filter([](const Value* input) { return !input->initializer(); }) |
         ranges::to_vector;
}

}  // namespace suture::editing

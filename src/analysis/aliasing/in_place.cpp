#include "analysis/aliasing/in_place.hpp"

#include <algorithm>

#include "ir/placeholder.hpp"

namespace suture {
namespace {

/// Whether a result of the node may share storage with an input, as far as its signature tells.
bool may_alias(const Node& node) {
  const Signature& signature = node.signature();
  if (signature.family == Signature::Family::onnx) return !node.subgraphs().empty();
  if (signature.family == Signature::Family::open || signature.domain == "prim" ||
      signature.op_type.ends_with("dropout"))
    return true;
  return node.is("aten::type_as") || std::ranges::any_of(signature.outputs, [](const Parameter& output) {
           return output.alias != 0 || output.kind == Parameter::Kind::any;
         });
}

}  // namespace

std::unordered_set<const Node*> nodes_touched_by_writes(const Graph& graph) {
  std::vector<const Value*> pending;
  walk(graph, [&](const Node& node) {
    if (node.signature().family == Signature::Family::onnx || !has_effect(node)) return;
    for (std::size_t index = 0; index < node.inputs().size(); ++index) {
      const Parameter* parameter = node.signature().input_at(index);
      if (parameter == nullptr || parameter->is_written) pending.push_back(node.input(index));
    }
  });

  std::unordered_set<const Node*> touched;
  const auto touch = [&](const Node* node) {
    if (node != nullptr && node->is_exit()) node = node->graph().owner();
    if (node == nullptr || !touched.insert(node).second || !may_alias(*node)) return;
    const auto add = [&](const auto& values) { pending.insert(pending.end(), values.begin(), values.end()); };
    add(node->inputs());
    add(node->outputs());
    for (const Subgraph& inner : node->subgraphs()) {
      add(inner.graph->inputs());
      add(inner.graph->outputs());
    }
  };
  std::unordered_set<const Value*> written;
  while (!pending.empty()) {
    const Value* value = pending.back();
    pending.pop_back();
    if (value == nullptr || !written.insert(value).second) continue;
    touch(value->is_graph_input() ? value->graph().owner() : value->producer());
    for (const Use& use : value->uses()) touch(use.user);
  }
  return touched;
}

}  // namespace suture

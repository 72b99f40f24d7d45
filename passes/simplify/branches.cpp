// Removes the If nodes whose condition is known, and the outputs that need no If.
#include <memory>
#include <vector>

#include "passes/simplify/steps.hpp"

namespace suture::simplification {
namespace {

void inline_side(Node& node, Graph& side) {
  node.graph().splice_before(node, side);
  for (Value* output : node.outputs()) substitute(*output, *side.outputs()[output->index()]);
  node.graph().erase(node);
}

/// Builds the If anew with the outputs that are read, since removing the others one by one takes quadratic time.
void keep_outputs(Node& node, const std::vector<Value*>& kept) {
  Node& shorter = node.graph().insert_before(node, node.signature(), {node.input(0)}, 0);
  shorter.name = node.name;
  shorter.origin = node.origin;
  shorter.annotations = node.annotations;
  for (const auto& [name, old_side] : node.subgraphs()) {
    Graph& side = shorter.add_subgraph(name, std::make_unique<Graph>());
    side.name = old_side->name;
    side.annotations = old_side->annotations;
    side.splice_before(side.exit(), *old_side);
    for (std::size_t index = 0; const Value* output : kept) {
      side.add_output(*old_side->outputs()[output->index()]);
      side.output_slot(index++) = old_side->output_slot(output->index());
    }
  }
  for (Value* output : kept) {
    Value& result = shorter.add_output();
    result.name = output->name;
    result.type = output->type;
    result.annotations = output->annotations;
    output->replace_uses_with(result);
  }
  node.graph().erase(node);
}

std::size_t drop_needless_outputs(Node& node, const Graph& then_side, const Graph& else_side) {
  std::vector<Value*> kept;
  for (Value* output : node.outputs()) {
    Value* result = then_side.outputs()[output->index()];
    if (result == else_side.outputs()[output->index()]) substitute(*output, *result);
    if (!output->uses().empty()) kept.push_back(output);
  }
  // The last one goes with the node, once that is dead.
  if (kept.empty() && !node.outputs().empty()) kept.push_back(&node.output());
  const std::size_t dropped = node.outputs().size() - kept.size();
  if (dropped > 0) keep_outputs(node, kept);
  return dropped;
}

std::size_t resolve(Node& node) {
  Graph* then_side = node.subgraph("then_branch");
  Graph* else_side = node.subgraph("else_branch");
  const auto is_movable = [&](const Graph* side) {
    // Sparse initializers and quantization annotations are carried unread, and belong to their graph.
    return side && side->inputs().empty() && side->outputs().size() == node.outputs().size() &&
           (!side->annotations || side->annotations->other_fields.empty());
  };
  if (!node.input(0) || !is_movable(then_side) || !is_movable(else_side)) return 0;
  const auto& condition = node.input(0)->type.contents;
  if (!condition || condition->size() != 1 || !condition->front().is_constant()) {
    return drop_needless_outputs(node, *then_side, *else_side);
  }
  inline_side(node, condition->front() == 0 ? *else_side : *then_side);
  return 1;
}

}  // namespace

std::size_t resolve_branches(Graph& graph) {
  std::size_t changes = 0;
  for (Node& node : graph) {
    for (const Subgraph& inner : node.subgraphs()) changes += resolve_branches(*inner.graph);
    if (node.is("If")) changes += resolve(node);
  }
  return changes;
}

}  // namespace suture::simplification

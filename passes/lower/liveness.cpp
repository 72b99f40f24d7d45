#include "passes/lower/liveness.hpp"

#include <algorithm>

#include "ir/dead_code.hpp"
#include "ir/placeholder.hpp"
#include "ir/search.hpp"

namespace suture::lowering {
namespace {

/// A Loop has two inputs before the carried ones, and its body one output.
constexpr std::size_t loop_controls = 2;

using Values = std::vector<const Value*>;

/// What result `index` of an If or a Loop depends on.
Values sources_of_result(const Node& node, std::size_t index) {
  if (node.is("If")) {
    Values sources{node.input(0)};
    for (const Subgraph& side : node.subgraphs()) sources.push_back(side.graph->exit().input(index));
    return sources;
  }
  const Node& exit = node.subgraph("body")->exit();
  return {node.input(0),         node.input(1),      exit.input(0), node.input(loop_controls + index),
          exit.input(1 + index), &node.output(index)};
}

bool is_control_flow(const Node& node) { return (node.is("If") || node.is("Loop")) && !node.subgraphs().empty(); }

Values sources_of(const Value& value) {
  if (const Node* producer = value.producer()) {
    if (is_control_flow(*producer)) return sources_of_result(*producer, value.index());
    Values sources(producer->inputs().begin(), producer->inputs().end());
    for (const Subgraph& inner : producer->subgraphs())
      std::ranges::copy(inner.graph->outputs(), std::back_inserter(sources));
    return sources;
  }
  const Node* loop = value.graph().owner();
  if (!value.is_graph_input() || loop == nullptr || !loop->is("Loop")) return {};
  const auto& inputs = value.graph().inputs();
  const auto position = static_cast<std::size_t>(std::ranges::find(inputs, &value) - inputs.begin());
  return position < loop_controls ? Values() : sources_of_result(*loop, position - loop_controls);
}

void remove_result(Node& node, std::size_t index) {
  for (const Subgraph& inner : node.subgraphs()) inner.graph->remove_output(node.is("If") ? index : 1 + index);
  node.remove_output(index);
  if (node.is("If") || loop_controls + index >= node.inputs().size()) return;
  std::vector<Value*> inputs(node.inputs().begin(), node.inputs().end());
  inputs.erase(inputs.begin() + static_cast<std::ptrdiff_t>(loop_controls + index));
  node.set_inputs(std::move(inputs));
  node.subgraph("body")->remove_input(loop_controls + index);
}

/// Only what is dead reads a dead value, so cutting those uses loses nothing.
void cut_uses(const Value& value) {
  while (!value.uses().empty()) value.uses().back().user->set_input(value.uses().back().index, nullptr);
}

}  // namespace

std::unordered_set<const Value*> live_values(const Graph& graph) {
  Values roots(graph.outputs().begin(), graph.outputs().end());
  walk(graph, [&](const Node& node) {
    if (!has_effect(node)) return;
    std::ranges::copy(operands(node), std::back_inserter(roots));
    std::ranges::copy(node.outputs(), std::back_inserter(roots));
  });
  const Values live = depth_first(roots, sources_of).order;
  return {live.begin(), live.end()};
}

void prune(Graph& graph) {
  const std::unordered_set<const Value*> live = live_values(graph);
  walk(graph, [&](Node& node) {
    for (std::size_t index = node.outputs().size(); is_control_flow(node) && index-- > 0;) {
      if (live.contains(&node.output(index))) continue;
      cut_uses(node.output(index));
      if (node.is("Loop") && loop_controls + index < node.inputs().size())
        cut_uses(*node.subgraph("body")->inputs()[loop_controls + index]);
      remove_result(node, index);
    }
  });
  remove_dead_code(graph);
}

}  // namespace suture::lowering

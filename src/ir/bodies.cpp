#include "ir/bodies.hpp"

#include <algorithm>

namespace suture {

std::vector<Graph*> bodies_of(const Model& model) {
  std::vector<Graph*> bodies{model.graph.get()};
  for (const Function& function : model.functions) bodies.push_back(function.body.get());
  return bodies;
}

std::size_t count_nodes(const Model& model) {
  std::size_t count = 0;
  for (Graph* body : bodies_of(model)) walk_graphs(*body, [&](const Graph& graph) { count += graph.node_count(); });
  return count;
}

std::vector<Node*> all_nodes(const Graph& graph) {
  std::vector<Node*> nodes;
  walk(graph, [&](Node& node) { nodes.push_back(&node); });
  return nodes;
}

std::vector<Value*> inputs_and_results(Graph& graph) {
  std::vector<Value*> values;
  walk_graphs(graph, [&](const Graph& each) {
    std::ranges::copy(each.inputs(), std::back_inserter(values));
    for (const Node& node : each) std::ranges::copy(node.outputs(), std::back_inserter(values));
  });
  return values;
}

}  // namespace suture

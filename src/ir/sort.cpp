#include "ir/sort.hpp"

#include "ir/search.hpp"

namespace suture {

std::vector<Node*> sort_nodes(Graph& graph) {
  std::vector<Node*> nodes;
  for (Node& node : graph) nodes.push_back(&node);
  const auto [order, cycle] = depth_first(nodes, producers_in_graph);
  if (!cycle.empty()) return cycle;
  for (Node* node : order) graph.move_before(graph.exit(), *node);
  return {};
}

}  // namespace suture

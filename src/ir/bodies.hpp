#pragma once

#include <vector>

#include "ir/model.hpp"

namespace suture {

/// The graphs that no other holds: the main one, and then the body of each function.
inline std::vector<Graph*> bodies_of(const Model& model) {
  std::vector<Graph*> bodies{model.graph.get()};
  for (const Function& function : model.functions) bodies.push_back(function.body.get());
  return bodies;
}

/// In subgraphs and functions too.
inline std::size_t count_nodes(const Model& model) {
  std::size_t count = 0;
  for (Graph* body : bodies_of(model)) walk_graphs(*body, [&](const Graph& graph) { count += graph.node_count(); });
  return count;
}

}  // namespace suture

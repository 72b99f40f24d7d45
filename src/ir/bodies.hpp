#pragma once

#include <vector>

#include "ir/model.hpp"

namespace suture {

/// The graphs that no other holds: the main one, and then the body of each function.
std::vector<Graph*> bodies_of(const Model& model);
/// In subgraphs and functions too.
std::size_t count_nodes(const Model& model);
/// The nodes of `graph` and of the graphs nested in it, in the order of `walk`.
std::vector<Node*> all_nodes(const Graph& graph);
/// The inputs of `graph` and the results of its nodes, and likewise for the graphs nested in it.
std::vector<Value*> inputs_and_results(Graph& graph);

}  // namespace suture

#pragma once

#include <string>
#include <unordered_set>

#include "ir/model.hpp"

namespace suture {

struct DotStyle {
  /// Used to tell calls of its functions from placeholders. May be null.
  const Model* model = nullptr;
  const Node* highlighted = nullptr;
  /// The inputs and output slots at which an excerpt was cut from a larger graph.
  std::unordered_set<const void*> cuts;
  /// Whether boxes show the node's name and source line.
  bool shows_places = true;
};

/// A box for each node, with its attributes, weights and literals written in it, and types on the edges.
std::string to_dot(const Graph& graph, const DotStyle& style);

}  // namespace suture

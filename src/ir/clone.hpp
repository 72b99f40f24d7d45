#pragma once

#include <unordered_map>

#include "ir/model.hpp"

namespace suture {

/// From original values to their copies. A value that is not in the map stands for itself.
using ValueMap = std::unordered_map<const Value*, Value*>;

/// Copies `node`, with its subgraphs, to just before `position`, and adds its outputs to `map`.
Node& clone_before(Node& position, const Node& node, ValueMap& map);
/// Copies the initializers and nodes of `source`, which must be in order, to just before `position`. `map` must hold
/// the inputs of `source`. Gives the copies of its outputs.
std::vector<Value*> clone_body_before(Node& position, const Graph& source, ValueMap& map);
std::unique_ptr<Graph> clone(const Graph& source, Graph* parent, ValueMap& map);
Function clone(const Function& source);
Model clone(const Model& source);

}  // namespace suture

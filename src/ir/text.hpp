#pragma once

#include <string>

#include "ir/model.hpp"

namespace suture {

/// The graph and the functions, a node a line, with small constants in place. `read_text` reads it back.
std::string to_text(const Model& model);
std::string to_text(const Graph& graph);
/// One such line, without the node's subgraphs.
std::string to_text(const Node& node);
/// A small tensor is shown by its elements, and any other by its type.
std::string to_text(const AttributeValue& value);

/// Whether the tensor's elements are shown in place.
bool is_small(const Tensor& tensor);
/// Whether it is a small constant, which is shown at each use and has no line of its own.
bool is_shown_in_place(const Value& value);

}  // namespace suture

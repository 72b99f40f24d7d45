#pragma once

#include "ir/graph.hpp"

namespace suture {

/// Makes each item of a tuple that the graph returns an output of its own, and names the outputs that have no name.
void flatten_outputs(Graph& graph);

}  // namespace suture

#pragma once

#include <string>
#include <vector>

#include "handles/translation.hpp"
#include "ir/model.hpp"

namespace suture::graph::detail {

/// The main graph or the body of a function: `graph` itself, or the one that it is nested in.
ir::Graph& outermost(ir::Graph& graph);
/// The function whose body is or holds `graph`, or null.
Function* function_around(ir::Model& model, ir::Graph& graph);
/// The nodes of the whole model that call the function of which `body` is the body. None for any other graph.
std::vector<ir::Node*> calls_of(const ir::Model& model, const ir::Graph& body);

}  // namespace suture::graph::detail

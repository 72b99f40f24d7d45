#pragma once

#include <vector>

#include "handles/translation.hpp"
#include "ir/graph.hpp"

// Keeps a graph in order while a script changes what its nodes read.
namespace suture::graph::detail {

// Whether it is still part of its model.
bool is_present(const ir::Graph& graph);
bool is_present(const ir::Node& node);
bool is_present(const ir::Value& value);

/// Moves what `value` is computed from to before `user`. Throws an Error if it is out of scope there, or depends on
/// `user`.
void make_available(ir::Value& value, ir::Node& user);

/// Makes `replacement` available to those uses of `value` that it is not computed from, and returns those uses.
std::vector<Use> make_available_instead(const ir::Value& value, ir::Value& replacement);

}  // namespace suture::graph::detail

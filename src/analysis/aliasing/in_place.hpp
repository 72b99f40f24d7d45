#pragma once

#include <unordered_set>

#include "ir/graph.hpp"

namespace suture {

/// The nodes that read or give a value which may be written in place, directly or through a view. Such a value means
/// different things at different points, so a rewrite that moves or drops one of these nodes could be wrong.
std::unordered_set<const Node*> nodes_touched_by_writes(const Graph& graph);

}  // namespace suture

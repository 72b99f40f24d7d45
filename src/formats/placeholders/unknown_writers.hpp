#pragma once

#include "ir/graph.hpp"

namespace suture {

/// PyTorch's files do not hold the schemas of custom operators. One whose results nobody reads can only be there for
/// what it writes, so it gets the attribute `writes`.
void mark_unknown_writers(const Graph& graph);

}  // namespace suture

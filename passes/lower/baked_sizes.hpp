#pragma once

#include "ir/graph.hpp"

namespace suture::lowering {

/// Refuses a lowered trace that holds the traced size of a dynamic axis as a constant. Needs a current Builder at the
/// end of `graph`, with the example's sizes in its context.
void check_baked_sizes(Graph& graph);

}  // namespace suture::lowering

#pragma once

#include "pipeline/context.hpp"

namespace suture::structure {

/// Removes each NonZero or Compress whose rows are only worked on one by one, and then scattered or reduced. Leaves
/// dead nodes. Returns how many it removed.
std::size_t remove_selections(Graph& graph, Context& context);

}  // namespace suture::structure

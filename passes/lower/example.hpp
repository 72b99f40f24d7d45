#pragma once

#include "passes/lower/walk.hpp"

namespace suture::lowering {

/// Records for the report a node that has just been lowered, and what was built for it since `mark`.
void record_example(Walk& walk, const Node& node, const Builder::Mark& mark, const Objects& results);

}  // namespace suture::lowering

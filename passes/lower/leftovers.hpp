#pragma once

#include "passes/lower/lower.hpp"
#include "passes/lower/walk.hpp"

namespace suture::lowering {

/// Groups the placeholders in a lowered model: the causes first, in the order of the graph.
std::vector<Unlowered> find_leftovers(const Model& model, const Reasons& reasons);

}  // namespace suture::lowering

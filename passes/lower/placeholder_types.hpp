#pragma once

#include "analysis/shapes/infer.hpp"
#include "pipeline/context.hpp"

namespace suture {

/// Gives the outputs of a placeholder the types that lowering it would give, and leaves it in place. Says whether a
/// rule could lower it to tensors.
bool infer_by_lowering(Node& node, const Settings& settings);

/// Infers every type of the model, asking the lowerings for those of placeholders.
std::vector<Contradiction> infer_with_placeholders(Model& model, const Settings& settings);

}  // namespace suture

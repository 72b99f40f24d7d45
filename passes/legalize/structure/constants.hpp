#pragma once

#include "ir/model.hpp"
#include "target/target.hpp"

namespace suture::structure {

/// Gives each reader of a constant a copy of its own, in a dtype that the target has, and makes each constant output
/// the result of a node. Folding would undo this, so it comes last.
void privatize_constants(Model& model, const Target& target);

}  // namespace suture::structure

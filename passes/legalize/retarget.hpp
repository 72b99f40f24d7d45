#pragma once

#include "pipeline/context.hpp"

namespace suture {

/// For `check`: lists what the target does not run in the model as it came, as faults that can be repaired. `retarget`
/// later corrects those that cannot.
void list_blockers_of_file(const Model& model, Context& context);

}  // namespace suture

#pragma once

#include "ir/model.hpp"

namespace suture {

/// Pins the initializers that the model's `training_info` or a `quantization_annotation` names. See ir/pinned.hpp.
void pin_named_weights(Model& model);

}  // namespace suture

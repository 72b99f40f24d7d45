#pragma once

#include "ir/model.hpp"

namespace suture {

/// The newest opset of the default domain that the linked ONNX Runtime loads.
inline constexpr int runtime_opset = 26;

bool is_too_new_to_load(const Model& model);

/// A copy of the model in `runtime_opset` or an older one, only to be run. It uses ONNX Runtime's own kernels for the
/// newer operators, so that it is an independent check of how `legalize` converts them.
Model loadable_copy(const Model& model);

}  // namespace suture

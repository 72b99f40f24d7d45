#pragma once

#include "diagnostics/faults.hpp"
#include "ir/model.hpp"

// ONNX Runtime checks the shapes in both sides of an If when it loads a model, but finds only some of the conflicts.

namespace suture {

/// Whether ONNX Runtime refuses to load the node of the main graph that `nested` lies in.
bool prevents_loading(const Model& model, const Node& nested);

/// If a side of an If that is never taken keeps the model from loading, removes all such sides.
/// Returns whether it did.
bool remove_dead_branches(Model& model, FaultLog& log);

}  // namespace suture

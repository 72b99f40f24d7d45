#pragma once

#include <optional>
#include <vector>

#include "ir/graph.hpp"

namespace suture {

/// Computes values that depend on constants alone, in one run of ONNX Runtime. Returns nothing if it cannot.
/// What might crash, or take much time or memory, runs in a worker with a budget, and returns nothing beyond it.
std::optional<std::vector<Tensor>> evaluate(const std::vector<Value*>& values);

inline std::optional<Tensor> evaluate_one(Value& value) {
  const auto tensors = evaluate({&value});
  return tensors ? std::optional(tensors->front()) : std::nullopt;
}

}  // namespace suture

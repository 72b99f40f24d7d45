#pragma once

#include <optional>
#include <vector>

#include "ir/graph.hpp"

namespace suture {

/// Computes values that depend on constants alone, in one run of ONNX Runtime. Gives nothing if it cannot.
std::optional<std::vector<Tensor>> evaluate(const std::vector<Value*>& values);

inline std::optional<Tensor> evaluate_one(Value& value) {
  const auto tensors = evaluate({&value});
  return tensors ? std::optional(tensors->front()) : std::nullopt;
}

}  // namespace suture

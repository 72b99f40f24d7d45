#pragma once

#include <optional>

#include "ir/graph.hpp"

namespace suture {

/// A number, a string or a list of them as an int64, float32 or string tensor; a tensor as it is.
std::optional<Tensor> tensor_of(const AttributeValue& value);

/// The value's tensor, if it is a constant or inference has found all its elements.
std::optional<Tensor> known_tensor(const Value& value);

/// Sets a Constant's `value` tensor, where a file has it as `value_int`, `value_floats` or the like.
void normalize_constant(Node& node);

}  // namespace suture

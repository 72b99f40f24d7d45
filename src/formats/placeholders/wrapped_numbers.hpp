#pragma once

#include "ir/graph.hpp"

namespace suture {

/// TorchScript saves the 2.5 of `x * 2.5` as a 0-d float64 tensor, which promotes differently: with an int32 `x` it
/// gives float64, not float32. This makes Python numbers again of the 0-d float64, int64, bool and complex128 operands
/// of arithmetic. Only Constant nodes and initializers without a name count: one with a name is a parameter or buffer.
void restore_wrapped_numbers(Graph& graph);

}  // namespace suture

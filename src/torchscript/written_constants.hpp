#pragma once

#include "ir/graph.hpp"

namespace suture {

/// A trace turns a tensor attribute that is not a buffer into a constant of the code, and a write to that lasts from
/// call to call. This names such constants `constant_0`, `constant_1` and so on, which makes them state.
void name_written_constants(const Graph& graph);

}  // namespace suture

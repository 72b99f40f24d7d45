#pragma once

#include <string>
#include <string_view>

#include "suture/graph/handles.hpp"

namespace suture::graph {

/// The dtype that a number must have as the input `index` of `op`, beside those of `inputs` that are there.
/// Empty if the operator leaves it open, or is no standard one.
std::string literal_dtype(const Graph& graph, std::string_view op, const Inputs& inputs, std::size_t index);

}  // namespace suture::graph

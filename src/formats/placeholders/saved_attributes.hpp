#pragma once

#include <optional>
#include <string_view>

#include "ir/graph.hpp"

namespace suture {

/// The value that a graph in placeholder form starts an attribute with, or a part of one such as `taps.0` or
/// `cache.is_set`. A number is a 0-d tensor, and None, or a part of None, is an empty tensor.
std::optional<Tensor> saved_attribute(const Graph& graph, std::string_view name);

}  // namespace suture

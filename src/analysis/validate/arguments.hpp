#pragma once

#include <optional>
#include <string>

#include "ir/graph.hpp"

namespace suture {

/// Why a standard node cannot run with its attributes, axes or constant indices. Inference does not see these faults,
/// because the result's type does not depend on them. The node's inputs must be inferred.
std::optional<std::string> invalid_argument(const Node& node);

}  // namespace suture

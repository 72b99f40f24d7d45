#pragma once

#include <optional>
#include <string>

#include "ir/graph.hpp"

namespace suture {

/// Why a standard node, whose inputs have been inferred, could not run with its arguments. These are the faults that
/// an edit or a rule easily makes, and that inference passes over since the result's type does not depend on them.
std::optional<std::string> argument_fault(const Node& node);

}  // namespace suture

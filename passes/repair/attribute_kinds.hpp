#pragma once

#include "diagnostics/faults.hpp"

namespace suture {

/// Converts each attribute of a standard node that is of another kind than its operator asks for, such as an integer
/// where a float belongs, if nothing is lost by it.
void repair_attribute_kinds(Node& node, FaultLog& log);

}  // namespace suture

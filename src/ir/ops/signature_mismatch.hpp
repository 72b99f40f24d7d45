#pragma once

#include <optional>
#include <string>

#include "ir/graph.hpp"

namespace suture {

/// Why `node` cannot be a call of this version of a standard operator, going by the number of its inputs and outputs
/// and the names of its attributes. Nothing if it can.
std::optional<std::string> signature_mismatch(const Node& node, const Signature& signature);

}  // namespace suture

#pragma once

#include "rewrite/rule.hpp"

namespace suture::structure {

/// Replaces an If by both its sides and a Where, and a Loop or a Scan by a copy of its body for each iteration.
/// No match for other operators.
Results inline_control_flow(const Call& call);

/// Replaces an operator on a sequence whose items are known. What remains of a sequence is a SequenceConstruct.
Results unpack_sequence(const Call& call);

}  // namespace suture::structure

#pragma once

#include "rewrite/rule.hpp"

namespace suture {

/// Gives the outputs of a placeholder the types that lowering it would give, and leaves it in place. Says whether a
/// rule could lower it to tensors.
bool infer_by_lowering(Node& node, const RuleSet& user_rules);

}  // namespace suture

#pragma once

#include <string>

#include "rewrite/rule.hpp"

namespace suture {

/// Throws an Error, which suggests the nearest name, unless `name` is that of a pass, a step of one, or a repair.
void require_skippable(const std::string& name, const RuleSet& user_rules);

}  // namespace suture

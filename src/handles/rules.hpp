#pragma once

#include "rewrite/rule.hpp"
#include "suture/graph/rules.hpp"

namespace suture::graph::detail {

/// What a public Rules holds.
struct RuleList {
  RuleSet rules;

  static const RuleSet& of(const Rules& rules);
  /// Copies the list first if another Rules shares it.
  static RuleSet& to_extend(Rules& rules);
};

}  // namespace suture::graph::detail

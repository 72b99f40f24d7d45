#pragma once

#include "rewrite/rule.hpp"
#include "suture/graph/rules.hpp"
#include "suture/options.hpp"

namespace suture::graph::detail {

/// What a public Rules holds.
struct RuleList {
  RuleSet rules;

  /// Those of `given`, and then those of the files in the options, but for the ones to skip.
  static RuleSet for_pass(const Rules& given, const WriteOptions& options);
  /// Shared until it is added to.
  static RuleSet& to_extend(Rules& rules);
};

}  // namespace suture::graph::detail

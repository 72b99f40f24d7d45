#pragma once

#include <source_location>

#include "rewrite/rule.hpp"

namespace suture {

/// Rules that undo each other, such as a fusion and its expansion, belong to different phases.
enum class Phase : std::uint8_t { lower, legalize, simplify };

/// The rules of a phase: those of its rule files, and then those written in C++.
const RuleSet& built_in_rules(Phase phase);

/// A file of C++ rules ends with one of these, so that no central list has to be kept in step:
///
///     const BuiltInRules rules{Phase::lower, {{"aten::cat", cat}, {"aten::stack", stack}}};
struct BuiltInRules {
  BuiltInRules(Phase phase, std::vector<Rule> rules, std::source_location file = std::source_location::current());
};

/// The build makes one of these for each embedded rule file.
struct BuiltInRuleFile {
  BuiltInRuleFile(Phase phase, std::string_view name, std::string_view text);
};

}  // namespace suture

#pragma once

#include "rewrite/rule.hpp"

// Type inference and type checks for the user's rules. The built-in rules need neither.
namespace suture {

/// Wraps each rule. It first infers the types of its arguments, which the expansion of a custom operator may have made
/// known, and it throws an Error if its replacement certainly changes a dynamic size.
RuleSet with_type_checks(const RuleSet& rules, const Graph& main);

/// The rules for custom operators, as lowerings. A custom operator in a replacement is then expanded as it is built, so
/// that its result has a type and its number arguments stay numbers. Empty if no rule is for a custom operator.
RuleSet expansions_among(const RuleSet& rules);

}  // namespace suture

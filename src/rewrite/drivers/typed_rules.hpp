#pragma once

#include "rewrite/rule.hpp"

// What the user's rules need of types in an ONNX graph, beyond what the built-in ones do.
namespace suture {

/// The same rules. Each first infers what an expanded custom operator has made knowable of its arguments, and throws an
/// Error if its replacement plainly changes a dynamic size.
RuleSet with_type_checks(const RuleSet& rules, const Graph& main);

/// Lowerings under which a custom operator that a replacement builds is expanded at once if a rule fits, so that its
/// result has a type and its numbers stay numbers. Empty if no rule is for a custom operator.
RuleSet expansions_among(const RuleSet& rules);

}  // namespace suture

#pragma once

#include "rewrite/language/match.hpp"
#include "rewrite/language/syntax.hpp"

namespace suture::language {

/// Runs the clauses of a rule whose pattern has matched, and builds its replacement. Empty if a guard fails.
Vals build_replacement(const RuleSyntax& rule, Match& match);

Val as_val(const Literal& literal);

}  // namespace suture::language

#pragma once

#include "rewrite/language/syntax.hpp"
#include "support/source_text.hpp"

namespace suture::language {

/// Checks a rule's operators, functions and arguments against their signatures. Throws an Error at the first mistake.
void check(const RuleSyntax& rule, const SourceText& source);

}  // namespace suture::language

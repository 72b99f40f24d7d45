#pragma once

#include "rewrite/language/syntax.hpp"
#include "support/source_text.hpp"

namespace suture::language {

/// Parses a rule file and resolves its variables and functions. Throws an Error at the first mistake.
std::vector<RuleSyntax> parse(const SourceText& source);
/// The same for one pattern and its clauses.
RuleSyntax parse_pattern(const SourceText& source);

}  // namespace suture::language

#pragma once

#include "rewrite/language/syntax.hpp"
#include "support/source_text.hpp"

namespace suture::language {

class TokenStream;

/// Parses a rule file and resolves its variables and functions. Throws an Error at the first mistake.
std::vector<RuleSyntax> parse(const SourceText& source);
/// The same for one pattern and its clauses.
RuleSyntax parse_pattern(const SourceText& source);
/// The same for one rule within a file of another format, up to its `;`. It need not have a replacement.
RuleSyntax parse_statement(TokenStream& tokens);

}  // namespace suture::language

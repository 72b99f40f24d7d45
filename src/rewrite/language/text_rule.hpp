#pragma once

#include "rewrite/language/match.hpp"

namespace suture {
class SourceText;
}

namespace suture::language {

struct RuleSyntax;

/// Checks a parsed rule, and gives one Rule for each of its alternative roots.
std::vector<Rule> compile(RuleSyntax parsed, const SourceText& source);

/// Parses and checks rule text. A rule with alternative roots becomes one Rule for each, all with one `place`.
std::vector<Rule> compile_rules(std::string_view text, std::string_view file_name);

/// The same for one pattern and its clauses, without `=>`. `replace` returns the replacement, or nothing to skip the
/// match.
std::vector<Rule> compile_pattern(std::string_view text, const std::string& name,
                                  std::function<Vals(const Match&)> replace);

}  // namespace suture::language

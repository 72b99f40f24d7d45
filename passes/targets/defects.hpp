#pragma once

#include "rewrite/language/syntax.hpp"
#include "support/source_text.hpp"
#include "target/target.hpp"

namespace suture {

/// Adds a defect for each root of the pattern. Its replacement, if it has one, becomes the defect's.
void add_defects(Target& target, Defect::Kind kind, const std::string& reason, language::RuleSyntax pattern,
                 const SourceText& source);

}  // namespace suture

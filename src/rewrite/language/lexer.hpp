#pragma once

#include "rewrite/language/syntax.hpp"
#include "support/source_text.hpp"

namespace suture::language {

struct Token {
  enum class Kind : std::uint8_t { end, name, literal, sign };

  Kind kind = Kind::end;
  std::size_t offset = 0;
  std::string_view text;
  /// Of a number or a string.
  Literal literal;
};

/// The last token is the end. A name may hold dots and `::`, as `com.example::Gate` does.
std::vector<Token> tokenize(const SourceText& source);

}  // namespace suture::language

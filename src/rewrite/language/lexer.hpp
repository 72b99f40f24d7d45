#pragma once

#include <algorithm>
#include <optional>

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

/// A parser's position in the tokens of a rule file. A name may hold dots and `::`, as `com.example::Gate` does.
class TokenStream {
 public:
  explicit TokenStream(const SourceText& source);

  const SourceText& source() const { return *source_; }
  /// The last token is the end, and is never passed.
  const Token& peek(std::size_t ahead = 0) const { return tokens_[std::min(next_ + ahead, tokens_.size() - 1)]; }
  const Token& take() { return tokens_[std::min(next_++, tokens_.size() - 1)]; }
  const Token& take_name();
  bool at(std::string_view text, std::size_t ahead = 0) const { return peek(ahead).text == text; }
  bool at_name() const { return peek().kind == Token::Kind::name; }
  bool at_end() const { return peek().kind == Token::Kind::end; }
  std::size_t end_of_previous() const { return tokens_[next_ - 1].offset + tokens_[next_ - 1].text.size(); }

  /// Takes the next token if it is `text`.
  bool accept(std::string_view text) { return at(text) && ++next_ > 0; }
  void expect(std::string_view text);
  [[noreturn]] void expected(std::string_view what, const std::string& hint = "") const;

  template <class Item>
  void items_until(std::string_view closer, Item item) {
    while (!accept(closer)) {
      item();
      if (!at(closer) && !accept(",")) expected("`,` or `" + std::string(closer) + "`");
    }
  }

 private:
  const SourceText* source_;
  std::vector<Token> tokens_;
  std::size_t next_ = 0;
};

/// The end of a message about a word or sign from another language: "; write `&&`" for `and`.
std::optional<std::string> foreign_syntax_hint(std::string_view text);

}  // namespace suture::language

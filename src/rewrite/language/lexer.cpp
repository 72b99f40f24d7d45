#include "rewrite/language/lexer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <boost/locale/utf.hpp>
#include <charconv>

#include "support/characters.hpp"

namespace suture::language {
namespace {

constexpr auto long_signs =
    std::to_array<std::string_view>({"...", "=>", "->", "==", "!=", "<=", ">=", "&&", "||", "//"});
constexpr std::string_view short_signs = "()[],;:=<>+-*/%!?~|@";

bool starts_name(std::string_view text) {
  if (text.empty()) return false;
  const char c = text[0];
  if (static_cast<unsigned char>(c) >= 0x80) return space_length(text) == 0 && !starts_typographic(text);
  return c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

/// Whether it starts as `com.my-company::Gate` does, so that a hyphen is no minus.
bool is_domain(std::string_view start) {
  return start.find('.') != std::string_view::npos && start.find(':') == std::string_view::npos;
}

std::size_t name_length(std::string_view text) {
  std::size_t length = 0;
  while (length < text.size()) {
    const std::string_view rest = text.substr(length);
    const std::size_t joint = rest.starts_with("::")                                                    ? 2
                              : rest[0] == '.' || (rest[0] == '-' && is_domain(text.substr(0, length))) ? 1
                                                                                                        : 0;
    if (!starts_name(rest.substr(joint)) && !is_digit(rest[0])) break;
    length += joint + 1;
  }
  return length;
}

Token number(const SourceText& source, std::size_t offset) {
  const std::string_view rest = source.text().substr(offset);
  double real = 0;
  const auto [end, error] = std::from_chars(rest.begin(), rest.end(), real);
  const std::string_view text(rest.begin(), end);
  std::int64_t integer = 0;
  const bool is_integer = std::ranges::all_of(text, is_digit);
  if (error != std::errc{} || (is_integer && std::from_chars(text.begin(), text.end(), integer).ec != std::errc{})) {
    source.fail_at(offset, "this number is out of range");
  }
  return {Token::Kind::literal, offset, text, is_integer ? Literal(integer) : Literal(real)};
}

Token string(const SourceText& source, std::size_t offset) {
  const std::string_view text = source.text();
  std::string value;
  std::size_t at = offset + 1;
  for (; at < text.size() && text[at] != text[offset] && text[at] != '\n'; ++at) {
    constexpr std::string_view escaped = "\\\"'nt";
    constexpr std::string_view meant = "\\\"'\n\t";
    const std::size_t escape = text[at] == '\\' && at + 1 < text.size() ? escaped.find(text[at + 1]) : escaped.npos;
    value += escape == escaped.npos ? text[at] : meant[escape];
    if (escape != escaped.npos) ++at;
  }
  if (at == text.size() || text[at] == '\n') source.fail_at(offset, "this string has no closing quote");
  return {Token::Kind::literal, offset, text.substr(offset, at + 1 - offset), std::move(value)};
}

Token token_at(const SourceText& source, std::size_t offset) {
  const std::string_view rest = source.text().substr(offset);
  if (starts_name(rest) || (rest.starts_with("::") && starts_name(rest.substr(2))))
    return {Token::Kind::name, offset, rest.substr(0, name_length(rest))};
  if (is_digit(rest[0]) || (rest[0] == '.' && rest.size() > 1 && is_digit(rest[1]))) return number(source, offset);
  if (rest[0] == '"' || rest[0] == '\'') return string(source, offset);
  for (const std::string_view sign : long_signs) {
    if (sign[0] == rest[0] && rest.starts_with(sign)) return {Token::Kind::sign, offset, rest.substr(0, sign.size())};
  }
  if (short_signs.find(rest[0]) != std::string_view::npos) return {Token::Kind::sign, offset, rest.substr(0, 1)};
  if (static_cast<unsigned char>(rest[0]) < ' ')
    source.fail_at(offset, "this is a control character, as in a terminal's colour codes; delete it");
  source.fail_at(offset, starts_typographic(rest) ? "this is a typographic character; type the plain ASCII one"
                                                  : "this character has no meaning here");
}

/// Comments may be in any encoding, but a name or a string in another would silently match nothing.
void require_utf8(const SourceText& source, const Token& token) {
  namespace utf = boost::locale::utf;
  for (const auto* at = token.text.begin(); at != token.text.end();) {
    const std::size_t offset = token.offset + (at - token.text.begin());
    if (const utf::code_point found = utf::utf_traits<char>::decode(at, token.text.end());
        found == utf::illegal || found == utf::incomplete) {
      source.fail_at(offset, "this is not UTF-8, but perhaps Windows-1252 or another code page; save it as UTF-8");
    }
  }
}

}  // namespace

TokenStream::TokenStream(const SourceText& source) : source_(&source) {
  const std::string_view text = source.text();
  std::size_t last_end = 0;
  for (std::size_t offset = 0; offset < text.size();) {
    if (text[offset] == '#') {
      offset = text.find('\n', offset);
    } else if (const std::size_t length = space_length(text.substr(offset))) {
      offset += length;
    } else {
      last_end = offset += tokens_.emplace_back(token_at(source, offset)).text.size();
      require_utf8(source, tokens_.back());
    }
  }
  tokens_.push_back({Token::Kind::end, last_end});
}

const Token& TokenStream::take_name() {
  if (!at_name()) expected("a name");
  return take();
}

void TokenStream::expect(std::string_view text) {
  if (!accept(text)) expected(fmt::format("`{}`", text));
}

void TokenStream::expected(std::string_view what, const std::string& hint) const {
  if (at_end()) source_->fail_at(peek().offset, fmt::format("expected {}, but the file ends", what));
  source_->fail_at(peek().offset, fmt::format("expected {}, but found `{}`{}", what, peek().text,
                                              foreign_syntax_hint(peek().text).value_or(hint)));
}

std::optional<std::string> foreign_syntax_hint(std::string_view text) {
  if (text == "and") return "; write `&&`";
  if (text == "or") return "; write `||`";
  if (text == "not") return "; write `!`";
  if (text == "where" || text == "when") return "; write `if`";
  if (text == "//" || text == "/") return "; a comment starts with `#`";
  if (text == "->") return "; write `=>`";
  if (text == "=") return "; write `==` to compare, and `=>` before a replacement";
  return std::nullopt;
}

}  // namespace suture::language

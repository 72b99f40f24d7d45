#include "rewrite/language/lexer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <boost/locale/utf.hpp>
#include <charconv>

namespace suture::language {
namespace {

constexpr auto long_signs = std::to_array<std::string_view>({"...", "=>", "==", "!=", "<=", ">=", "&&", "||", "//"});
constexpr std::string_view short_signs = "()[],;:=<>+-*/%!?~|@";
/// No-break, zero-width and ideographic spaces, and a byte-order mark where files were joined.
constexpr auto spaces =
    std::to_array<std::string_view>({" ", "\n", "\t", "\f", "\u00A0", "\u202F", "\u200B", "\u3000", "\uFEFF"});
/// What word processors put in place of quotes, minus signs, dots and arrows.
constexpr auto typographic =
    std::to_array<std::string_view>({"‘", "’", "“", "”", "–", "—", "−", "…", "⇒", "→", "；", "，", "（", "）"});

template <std::size_t N>
std::size_t prefix_length(std::string_view text, const std::array<std::string_view, N>& candidates) {
  const auto* found = std::ranges::find_if(
      candidates, [&](std::string_view each) { return each[0] == text[0] && text.starts_with(each); });
  return found == candidates.end() ? 0 : found->size();
}

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool starts_name(std::string_view text) {
  if (text.empty()) return false;
  const char c = text[0];
  if (static_cast<unsigned char>(c) >= 0x80) return prefix_length(text, spaces) + prefix_length(text, typographic) == 0;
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
  if (const std::size_t length = prefix_length(rest, long_signs))
    return {Token::Kind::sign, offset, rest.substr(0, length)};
  if (short_signs.find(rest[0]) != std::string_view::npos) return {Token::Kind::sign, offset, rest.substr(0, 1)};
  source.fail_at(offset, prefix_length(rest, typographic) > 0
                             ? "this is a typographic character; type the plain ASCII one"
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
    } else if (const std::size_t length = prefix_length(text.substr(offset), spaces)) {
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
  if (text == "=") return "; write `==` to compare, and `=>` before a replacement";
  return std::nullopt;
}

}  // namespace suture::language

#include "ir/text_scanner.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <boost/locale/encoding_utf.hpp>
#include <charconv>

namespace suture {
namespace {

constexpr std::string_view spaces = " \t\n";
constexpr int max_type_depth = 32;

}  // namespace

std::string_view TextScanner::advance(std::size_t length) {
  const std::string_view taken = rest_.substr(0, length);
  rest_.remove_prefix(taken.size());
  return taken;
}

std::size_t TextScanner::offset() {
  do {
    advance(rest_.find_first_not_of(spaces));
  } while (rest_.starts_with('#') && !advance(rest_.find('\n')).empty());
  return source_.text().size() - rest_.size();
}

bool TextScanner::at(std::string_view sign) { return !at_end() && rest_.starts_with(sign); }

bool TextScanner::take(std::string_view sign) { return at(sign) && !advance(sign.size()).empty(); }

void TextScanner::expect(std::string_view sign) {
  if (!take(sign)) expected(fmt::format("`{}`", sign));
}

void TextScanner::expected(std::string_view what) { fail_at(offset(), fmt::format("expected {}", what)); }

std::string_view TextScanner::peek_word() {
  offset();
  // A name may hold colons, as `input:0` does, but one at its end comes before a type.
  const std::string_view found = rest_.substr(0, rest_.find_first_of(word_ends));
  return found.substr(0, found.find_last_not_of(':') + 1);
}

char TextScanner::after_word() {
  const std::size_t length = peek_word().size();
  const std::size_t next = rest_.find_first_not_of(spaces, length);
  return next == std::string_view::npos ? '\0' : rest_[next];
}

std::string_view TextScanner::word(std::string_view what) {
  if (peek_word().empty()) expected(what);
  return advance(peek_word().size());
}

std::string_view TextScanner::label(std::string& name) {
  const std::size_t start = offset();
  name = at("\"") ? string() : at("%") ? "" : std::string(word("a name"));
  if (rest_.starts_with('%')) advance(rest_.find_first_not_of("0123456789", 1));
  return {source_.text().begin() + start, rest_.begin()};
}

std::string TextScanner::string() {
  const std::size_t start = offset();
  expect("\"");
  for (std::string text;;) {
    text += advance(rest_.find_first_of("\"\\\n"));
    const std::string_view stop = advance(1);
    if (stop == "\"") return text;
    if (stop != "\\") fail_at(start, "this string has no closing quote");
    const std::string_view escape = advance(1);
    if (escape != "x" && escape != "u") {
      text += escape == "n" ? "\n" : escape;
      continue;
    }
    const std::string_view digits = advance(escape == "x" ? 2 : 4);
    std::uint16_t code = 0;
    if (std::from_chars(digits.begin(), digits.end(), code, 16).ptr != digits.end())
      fail_at(start, "this string has a malformed escape");
    text += escape == "x" ? std::string(1, static_cast<char>(code))
                          : boost::locale::conv::utf_to_utf<char>(std::u32string(1, code));
  }
}

std::string_view TextScanner::comment() {
  advance(rest_.find_first_not_of(' '));
  return rest_.starts_with("# ") ? advance(rest_.find('\n')).substr(2) : "";
}

DType TextScanner::dtype() {
  if (take("?")) return DType::undefined;
  const std::optional<DType> found = parse_dtype(peek_word());
  if (!found) expected("a dtype");
  advance(peek_word().size());
  return *found;
}

Dim TextScanner::dim() {
  if (take("?")) return Dim::fresh();
  // A formula may hold commas, as `max(a,b)` does.
  std::size_t length = 0;
  for (int depth = 0; length < rest_.size() && (depth > 0 || (rest_[length] != ',' && rest_[length] != ']')); ++length)
    depth += rest_[length] == '(' ? 1 : rest_[length] == ')' ? -1 : 0;
  if (length == 0 || rest_.substr(0, length).find('\n') != std::string_view::npos) expected("a size, and `,` or `]`");
  const std::string_view text = advance(length);
  const std::optional<Dim> formula = Dim::parse(text);
  // Exporters name sizes `2*(s0 - 1)` and the like, which must stay names.
  return formula && format_as(*formula) == text ? *formula : Dim::symbol(text);
}

Type TextScanner::type(int depth) {
  if (depth > max_type_depth) fail_at(offset(), "this type is nested too deeply");
  const auto inner = [&] {
    Type element = type(depth + 1);
    expect(">");
    return element;
  };
  if (take("sequence<")) return Type::sequence(inner());
  if (take("optional<")) return Type::optional(inner());
  if (take("sparse<")) {
    const Type dense = inner();
    return {.kind = Type::Kind::sparse_tensor, .dtype = dense.dtype, .shape = dense.shape};
  }
  if (take("map<")) {
    const DType key = dtype();
    expect(",");
    return {.kind = Type::Kind::map, .dtype = key, .element = std::make_shared<const Type>(inner())};
  }
  Type tensor = Type::tensor(dtype());
  if (tensor.dtype == DType::undefined && !at("[")) return {};
  if (take("[...]")) return tensor;
  expect("[");
  Shape& shape = tensor.shape.emplace();
  items_until("]", [&] { shape.push_back(dim()); });
  return tensor;
}

}  // namespace suture

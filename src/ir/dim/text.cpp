// Dims as text, in Python's notation.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "ir/dim/expression.hpp"
#include "support/characters.hpp"
#include "support/spelling.hpp"

namespace suture {
namespace {

using Kind = Dim::Expression::Kind;

bool is_in_name(char c) { return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }

/// In parentheses, unless it is a word, a number or a call.
std::string operand_text(Dim dim) {
  std::string text = format_as(dim);
  const Dim::Expression* expression = Dim::Expression::of(dim);
  const bool is_call = expression && expression->kind >= Kind::min && expression->kind <= Kind::broadcast;
  return is_call || std::ranges::all_of(text, is_in_name) ? text : fmt::format("({})", text);
}

/// Without its sign.
std::string term_text(const Monomial& term) {
  if (term.coefficient == 1 && term.factors.size() == 1 && !term.factors.front().is_symbol()) {
    return format_as(term.factors.front());
  }
  std::vector<std::string> parts;
  const std::int64_t magnitude = std::abs(term.coefficient);
  if (magnitude != 1 || term.factors.empty()) parts.push_back(std::to_string(magnitude));
  for (const Dim factor : term.factors) parts.push_back(operand_text(factor));
  return fmt::to_string(fmt::join(parts, "*"));
}

std::string sum_text(Polynomial terms) {
  std::ranges::stable_partition(terms, [](const Monomial& term) { return term.coefficient > 0; });
  std::string text;
  for (const Monomial& term : terms) {
    if (term.coefficient < 0 || !text.empty()) text += term.coefficient < 0 ? '-' : '+';
    text += term_text(term);
  }
  return text;
}

/// The greatest of the sizes, but 0 if any is 0, in terms that every reader knows.
std::string broadcast_text(const std::vector<Dim>& members) {
  std::string product = operand_text(members.front());
  std::string greatest = format_as(members.front());
  for (std::size_t index = 1; index < members.size(); ++index) {
    product += "*" + operand_text(members[index]);
    greatest = fmt::format("max({},{})", greatest, members[index]);
  }
  return fmt::format("min({},{})", product, greatest);
}

class Parser {
 public:
  explicit Parser(std::string_view text) : rest_(text) {}

  std::optional<Dim> whole() {
    const Dim dim = sum();
    return !failed_ && rest_.empty() && dim.is_named() ? std::optional(dim) : std::nullopt;
  }

 private:
  bool take(std::string_view token) {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    if (failed_ || !rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) { failed_ = !take(token); }

  Dim sum() {
    for (Dim dim = product();;) {
      if (take("+")) {
        dim = dim + product();
      } else if (take("-")) {
        dim = dim - product();
      } else {
        return dim;
      }
    }
  }

  Dim product() {
    for (Dim dim = operand();;) {
      if (take("*")) {
        dim = dim * operand();
      } else if (take("//")) {
        dim = floor_div(dim, operand());
      } else if (take("%")) {
        dim = mod(dim, operand());
      } else {
        return dim;
      }
    }
  }

  Dim operand() {
    if (take("-")) return -operand();
    if (take("(")) return closed(sum());
    const std::string_view word(rest_.begin(), std::ranges::find_if_not(rest_, is_in_name));
    rest_.remove_prefix(word.size());
    if (word.empty() || is_digit(word.front())) return number(word);
    const bool is_min = word == "min" || word == "Min";
    if (!(is_min || word == "max" || word == "Max") || !take("(")) return Dim::symbol(word);
    const Dim first = sum();
    expect(",");
    const Dim second = closed(sum());
    return is_min ? min(first, second) : max(first, second);
  }

  Dim closed(Dim dim) {
    expect(")");
    return dim;
  }

  Dim number(std::string_view word) {
    const std::optional<std::int64_t> value = parse_number<std::int64_t>(word);
    failed_ = failed_ || !value;
    return value.value_or(0);
  }

  std::string_view rest_;
  bool failed_ = false;
};

}  // namespace

std::optional<Dim> Dim::parse(std::string_view text) {
  constexpr std::size_t max_length = 2000;  // Bounds the parser's recursion.
  return text.size() <= max_length ? Parser(text).whole() : std::nullopt;
}

std::string format_as(Dim dim) {
  if (!dim.is_named()) return "?";
  const Dim::Expression* expression = Dim::Expression::of(dim);
  if (!expression) return std::to_string(*dim.constant());
  switch (expression->kind) {
    case Kind::floor_div: return operand_text(expression->left) + "//" + operand_text(expression->right);
    case Kind::mod: return operand_text(expression->left) + "%" + operand_text(expression->right);
    case Kind::min: return fmt::format("min({},{})", expression->left, expression->right);
    case Kind::max: return fmt::format("max({},{})", expression->left, expression->right);
    case Kind::broadcast: return broadcast_text(broadcast_members(dim));
    case Kind::sum: return sum_text(expression->terms);
    default: return expression->name;
  }
}

}  // namespace suture

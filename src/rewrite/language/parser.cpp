#include "rewrite/language/parser.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <map>
#include <numbers>
#include <utility>

#include "rewrite/language/functions.hpp"
#include "rewrite/language/lexer.hpp"
#include "support/spelling.hpp"

namespace suture::language {
namespace {

using Kind = Expr::Kind;

/// Matching and evaluating recurse over the tree, so its height is bounded.
constexpr int max_nesting = 400;

/// From the loosest to the tightest.
const std::vector<std::vector<std::string_view>> binary_signs{
    {"||"}, {"&&"}, {"==", "!=", "<", "<=", ">", ">="}, {"+", "-"}, {"*", "/", "//", "%"}};

const std::map<std::string_view, Promotion> promotions{{"promote", Promotion::common},
                                                       {"floating", Promotion::floating},
                                                       {"precise", Promotion::precise},
                                                       {"summing", Promotion::summing}};

const std::map<std::string_view, std::string_view> arithmetic_operators{
    {"+", "Add"}, {"-", "Sub"}, {"*", "Mul"}, {"/", "Div"}};

/// Ends a message about a name that stands where the dtype may be meant.
std::string dtype_suggestion(std::string_view name) {
  const std::optional<DType> dtype = parse_dtype(name.substr(name.rfind('.') + 1));
  return dtype ? fmt::format("; did you mean `{}`?", *dtype) : "";
}

/// Adds the alternatives of a root to `found`, each with the name of the root's result, if it has one.
void flatten_root(Expr root, const Expr* name, std::vector<Expr>& found) {
  if (root.kind == Kind::alternatives || (root.kind == Kind::named && name == nullptr)) {
    for (Expr& child : root.children) flatten_root(std::move(child), root.kind == Kind::named ? &root : name, found);
    return;
  }
  root.names_result = name != nullptr;
  if (name != nullptr) root.slot = name->slot;
  found.push_back(std::move(root));
}

std::optional<Literal> named_literal(std::string_view name) {
  if (name == "None") return Literal();
  if (name == "true" || name == "True") return true;
  if (name == "false" || name == "False") return false;
  if (name == "inf") return std::numeric_limits<double>::infinity();
  if (name == "nan") return std::numeric_limits<double>::quiet_NaN();
  if (name == "pi") return std::numbers::pi;
  if (name.size() < 4) return std::nullopt;
  const std::optional<DType> dtype = parse_dtype(name);
  return dtype && format_as(*dtype) == name ? std::optional<Literal>(*dtype) : std::nullopt;
}

bool names_operator(std::string_view name) {
  return (name[0] >= 'A' && name[0] <= 'Z') || name.find("::") != std::string_view::npos;
}

class Parser : TokenStream {
 public:
  using TokenStream::TokenStream;
  explicit Parser(TokenStream tokens) : TokenStream(std::move(tokens)) {}

  std::vector<RuleSyntax> rules() {
    std::vector<RuleSyntax> parsed;
    while (!at_end()) {
      if (!accept(";")) parsed.push_back(rule());
    }
    return parsed;
  }

  RuleSyntax lone_pattern() {
    RuleSyntax parsed = head();
    while (!at_end()) clause(parsed);
    parsed.variables = variables();
    return parsed;
  }

  /// Moves the tokens back to `owner` when it is done.
  RuleSyntax statement(TokenStream& owner) {
    RuleSyntax parsed = head();
    while (!at("=>") && !at(";") && !at_end()) clause(parsed);
    if (accept("=>")) replacement(parsed);
    parsed.variables = variables();
    owner = std::move(static_cast<TokenStream&>(*this));
    return parsed;
  }

 private:
  Expr start(Kind kind) const { return {.kind = kind, .offset = peek().offset}; }

  void deeper() {
    height_ = std::max(height_, ++nesting_);
    if (height_ > max_nesting)
      source().fail_at(peek().offset, "this is nested too deeply; name parts of it with `let`");
  }

  /// Reads `(item)` or `[item, ...]`, which patterns and expressions both have.
  std::optional<Expr> bracketed(Expr (Parser::*item)()) {
    Expr parsed = start(Kind::list);
    if (accept("(")) {
      parsed = (this->*item)();
      expect(")");
      return parsed;
    }
    if (!accept("[")) return std::nullopt;
    items_until("]", [&] { parsed.children.push_back((this->*item)()); });
    return parsed;
  }

  /// Reads `name(arguments)`.
  template <class Argument>
  Expr call(Kind kind, Argument argument) {
    Expr parsed = start(kind);
    parsed.text = take().text;
    expect("(");
    items_until(")", [&] {
      if (parsed.open) expected("`)` after `...`");
      if (accept("...")) {
        parsed.open = true;
        return;
      }
      const std::string_view keyword = at_name() && at("=", 1) ? take().text : "";
      if (!keyword.empty()) take();
      if (keyword.empty() && !parsed.children.empty() && !parsed.children.back().keyword.empty()) {
        source().fail_at(peek().offset, "an argument without a name cannot follow one with a name");
      }
      parsed.children.push_back(argument());
      parsed.children.back().keyword = keyword;
    });
    return parsed;
  }

  // Variables

  std::size_t define(std::string_view name) {
    return slots_.try_emplace(std::string(name), slots_.size()).first->second;
  }

  std::size_t look_up(const Token& name) const {
    if (const auto found = slots_.find(name.text); found != slots_.end()) return found->second;
    std::string hint = suggestion(name.text, variables());
    if (hint.empty()) hint = dtype_suggestion(name.text);
    if (hint.empty() && !suggestion(name.text, {"outline"}).empty())
      hint = "; to make a function of the match, write `=> outline my::Block(x)`";
    if (hint.empty() && name.text.find_first_of(".:") != std::string_view::npos)
      hint = "; an operator is written `domain::Name(x)`, and a fact about a value `rank(x)`";
    source().fail_at(name.offset, fmt::format("the pattern does not define `{}`{}", name.text,
                                              foreign_syntax_hint(name.text).value_or(hint)));
  }

  std::vector<std::string> variables() const {
    std::vector<std::string> names(slots_.size());
    for (const auto& [name, slot] : slots_) names[slot] = name;
    return names;
  }

  // Rules

  RuleSyntax rule() {
    RuleSyntax parsed = head();
    while (!accept("=>")) clause(parsed);
    replacement(parsed);
    if (!at_end() && !accept(";")) source().fail_at(end_of_previous(), "expected `;` to end the rule");
    parsed.variables = variables();
    return parsed;
  }

  void replacement(RuleSyntax& rule) {
    rule.outlines = peek(1).kind == Token::Kind::name && accept("outline");
    do {
      rule.replacement.push_back(expression());
    } while (!rule.outlines && accept(","));
    if (at("if") && !at(":", 1))
      source().fail_at(peek().offset, "a guard goes before `=>`, as in `Abs(x) if const(x) => ...`");
  }

  /// The name and the pattern.
  RuleSyntax head() {
    slots_.clear();
    height_ = 0;
    RuleSyntax parsed{.name = rule_name(), .place = source().place(peek().offset)};
    if (std::exchange(last_place_, parsed.place) == parsed.place) parsed.place = source().exact_place(peek().offset);
    do {
      Expr root = start(Kind::alternatives);
      flatten_root(pattern(), nullptr, root.children);
      parsed.roots.push_back(root.children.size() == 1 ? std::move(root.children[0]) : std::move(root));
    } while (accept(","));
    return parsed;
  }

  /// A name may hold hyphens and spaces, and so be several tokens.
  std::string rule_name() {
    std::size_t length = 0;
    while (peek(length).kind == Token::Kind::name || peek(length).kind == Token::Kind::literal || at("-", length))
      ++length;
    if (length == 0 || !at(":", length)) return "";
    std::string name;
    while (!accept(":")) {
      const Token& word = take();
      name += word.text;
      if (!at(":") && peek().offset > word.offset + word.text.size()) name += ' ';
    }
    return name;
  }

  void clause(RuleSyntax& rule) {
    if (accept("shared")) {
      rule.is_shared = true;
    } else if (accept("complex")) {
      rule.takes_complex = true;
    } else if (accept("if")) {
      rule.clauses.push_back({.value = expression()});
    } else if (accept("require")) {
      rule.clauses.push_back({.value = expression()});
      expect("else");
      if (!std::holds_alternative<std::string>(peek().literal)) expected("a reason in quotes");
      rule.clauses.back().reason = std::get<std::string>(take().literal);
    } else if (accept("let")) {
      rule.clauses.push_back(let());
    } else if (const auto promotion = promotions.find(peek().text); promotion != promotions.end()) {
      take();
      Clause& parsed = rule.clauses.emplace_back(Clause{.kind = Clause::Kind::promote, .promotion = promotion->second});
      expect("(");
      items_until(")", [&] { parsed.slots.push_back(look_up(take_name())); });
    } else {
      std::vector<std::string> clauses{"shared", "complex", "if", "require", "let"};
      for (const auto& [name, kind] : promotions) clauses.emplace_back(name);
      expected("`=>`, or a clause such as `if`", at_name() ? suggestion(peek().text, clauses) : "");
    }
  }

  Clause let() {
    std::vector<std::string_view> names;
    do {
      names.push_back(take_name().text);
    } while (accept(","));
    expect("=");
    Clause parsed{.kind = Clause::Kind::let, .value = expression()};
    for (const std::string_view name : names) parsed.slots.push_back(define(name));
    return parsed;
  }

  std::optional<Expr> literal() {
    const bool is_shadowed = at("(", 1) || slots_.contains(peek().text);
    const std::optional<Literal> value = peek().kind == Token::Kind::literal ? peek().literal
                                         : at_name() && !is_shadowed         ? named_literal(peek().text)
                                                                             : std::nullopt;
    if (!value) return std::nullopt;
    return Expr{.kind = Kind::literal, .offset = take().offset, .literal = *value};
  }

  // Patterns

  Expr pattern() {
    deeper();
    Expr parsed = start(Kind::alternatives);
    do {
      parsed.children.push_back(single_pattern());
    } while (accept("|"));
    // `/*` gets the hint about comments.
    if (const auto meant = arithmetic_operators.find(peek().text); meant != arithmetic_operators.end() && !at("*", 1)) {
      source().fail_at(peek().offset, fmt::format("a pattern names its operators; write `{}(a, b)` for `a {} b`",
                                                  meant->second, meant->first));
    }
    --nesting_;
    return parsed.children.size() == 1 ? std::move(parsed.children[0]) : std::move(parsed);
  }

  Expr single_pattern() {
    if (at("~") || at("-")) return number_pattern();
    if (std::optional<Expr> constant = literal()) return std::move(*constant);
    if (std::optional<Expr> inner = bracketed(&Parser::pattern)) return std::move(*inner);
    if (!at_name()) expected("a pattern");
    return at("(", 1) ? operator_pattern() : variable_pattern();
  }

  Expr number_pattern() {
    const bool is_approximate = accept("~");
    const bool is_negative = accept("-");
    std::optional<Expr> parsed = literal();
    auto* integer = parsed ? std::get_if<std::int64_t>(&parsed->literal) : nullptr;
    auto* real = parsed ? std::get_if<double>(&parsed->literal) : nullptr;
    if (integer == nullptr && real == nullptr) expected("a number");
    if (is_negative) parsed->literal = integer != nullptr ? Literal(-*integer) : Literal(-*real);
    if (is_approximate) parsed->kind = Kind::approximate;
    return std::move(*parsed);
  }

  Expr operator_pattern() {
    Expr parsed = call(Kind::op, [&] { return pattern(); });
    parsed.is_custom = parsed.text.starts_with("::");
    if (parsed.is_custom) parsed.text.erase(0, 2);
    for (const Expr& argument : parsed.children) {
      // As a variable, the `float` of `to=float` would match every dtype.
      const bool is_dtype =
          argument.kind == Kind::variable && (argument.keyword == "to" || argument.keyword == "dtype");
      if (const std::string hint = is_dtype ? dtype_suggestion(argument.text) : ""; !hint.empty())
        source().fail_at(argument.offset, fmt::format("`{}` would be a variable{}", argument.text, hint));
    }
    if (accept("[")) {
      if (!std::holds_alternative<std::int64_t>(peek().literal)) expected("the number of a result");
      parsed.result = std::get<std::int64_t>(take().literal);
      expect("]");
    }
    return parsed;
  }

  Expr variable_pattern() {
    Expr parsed = start(Kind::wildcard);
    parsed.text = take().text;
    parsed.optional = accept("?");
    if (parsed.text == "_") return parsed;
    parsed.slot = define(parsed.text);
    parsed.kind = accept("...") ? Kind::rest : accept("@") ? Kind::named : Kind::variable;
    if (parsed.kind == Kind::named) parsed.children.push_back(pattern());
    return parsed;
  }

  // Expressions

  Expr expression() {
    const int outer = nesting_;
    const int outer_height = std::exchange(height_, nesting_);
    deeper();
    Expr parsed = binary(0);
    if (at("?")) {
      parsed = around(Kind::conditional, std::move(parsed));
      parsed.children.push_back(expression());
      expect(":");
      parsed.children.push_back(expression());
    }
    nesting_ = outer;
    height_ = std::max(height_, outer_height);
    return parsed;
  }

  /// Starts a node at the current sign, with `first` as its first child.
  Expr around(Kind kind, Expr first) {
    ++height_;  // What is parsed so far becomes a child, one level deeper.
    deeper();
    Expr parsed = start(kind);
    parsed.text = take().text;
    parsed.children.push_back(std::move(first));
    return parsed;
  }

  Expr binary(std::size_t level) {
    if (level == binary_signs.size()) return unary();
    Expr parsed = binary(level + 1);
    while (peek().kind == Token::Kind::sign &&
           std::ranges::find(binary_signs[level], peek().text) != binary_signs[level].end()) {
      parsed = around(Kind::binary, std::move(parsed));
      parsed.children.push_back(binary(level + 1));
    }
    return parsed;
  }

  Expr unary() {
    if (at("-") || at("!")) {
      Expr parsed = around(Kind::unary, {});
      parsed.children[0] = unary();
      return parsed;
    }
    Expr parsed = primary();
    while (at("[")) {
      parsed = around(Kind::index, std::move(parsed));
      parsed.children.push_back(at(":") ? start(Kind::literal) : expression());
      if (accept(":")) {
        parsed.kind = Kind::slice;
        parsed.children.push_back(at("]") ? start(Kind::literal) : expression());
      }
      expect("]");
    }
    return parsed;
  }

  Expr primary() {
    if (std::optional<Expr> constant = literal()) return std::move(*constant);
    if (std::optional<Expr> inner = bracketed(&Parser::expression)) return std::move(*inner);
    if (!at_name()) expected("a value");
    if (at("(", 1)) return call_expression();
    if (at("opset") && !slots_.contains("opset"))
      return {.kind = Kind::function, .offset = take().offset, .text = "opset", .function = find_function("opset")};
    Expr parsed = start(Kind::variable);
    parsed.text = peek().text;
    parsed.slot = look_up(take());
    if (accept("...")) parsed.kind = Kind::rest;
    return parsed;
  }

  Expr call_expression() {
    Expr parsed = call(names_operator(peek().text) ? Kind::op : Kind::function, [&] { return expression(); });
    if (parsed.open) source().fail_at(parsed.offset, "`...` belongs in a pattern, not in a replacement");
    if (parsed.kind == Kind::function) parsed.function = find_function(parsed.text);
    return parsed;
  }

  int nesting_ = 0;
  /// How deep the deepest part of the current expression lies.
  int height_ = 0;
  std::string last_place_;
  std::map<std::string, std::size_t, std::less<>> slots_;
};

}  // namespace

std::vector<RuleSyntax> parse(const SourceText& source) { return Parser(source).rules(); }

RuleSyntax parse_pattern(const SourceText& source) { return Parser(source).lone_pattern(); }

RuleSyntax parse_statement(TokenStream& tokens) { return Parser(std::move(tokens)).statement(tokens); }

}  // namespace suture::language

#include "rewrite/language/text_rule.hpp"

#include <algorithm>
#include <cmath>

#include "ir/ops/traits.hpp"
#include "rewrite/builder/torch_call.hpp"
#include "rewrite/language/check.hpp"
#include "rewrite/language/matcher.hpp"
#include "rewrite/language/parser.hpp"

namespace suture::language {
namespace {

using Kind = Expr::Kind;

bool holds_operator(const Expr& pattern) {
  return std::ranges::any_of(pattern.children,
                             [](const Expr& child) { return child.kind == Kind::op || holds_operator(child); });
}

/// The number that `child` must match. Only arithmetic operators count, since others may hold a number as an attribute
/// or a default.
std::optional<double> operand_number(const Expr& parent, const Expr& child) {
  const bool is_literal = child.kind == Kind::literal || child.kind == Kind::approximate;
  if (!is_literal || !child.keyword.empty() || !has_trait(parent.text, trait::arithmetic)) return std::nullopt;
  if (const auto* integer = std::get_if<std::int64_t>(&child.literal)) return static_cast<double>(*integer);
  const auto* real = std::get_if<double>(&child.literal);
  return real != nullptr && std::isfinite(*real) ? std::optional(*real) : std::nullopt;
}

std::vector<Clue> clues_of(const Expr& pattern, int depth = 1) {
  std::vector<Clue> clues;
  for (const Expr& child : pattern.children) {
    const Expr& inner = child.kind == Kind::named ? child.children.front() : child;
    if (const auto number = operand_number(pattern, child)) clues.push_back({depth, "", number});
    if (inner.kind != Kind::op) continue;
    clues.push_back({depth, std::string(split_overload(inner.text).first)});
    std::ranges::move(clues_of(inner, depth + 1), std::back_inserter(clues));
  }
  return clues;
}

}  // namespace

std::vector<Rule> compile(RuleSyntax parsed, const SourceText& source) {
  std::vector<Rule> rules;
  check(parsed, source);
  const auto syntax = std::make_shared<const RuleSyntax>(std::move(parsed));
  for (const Expr& root : alternatives_of(syntax->roots.front())) {
    rules.push_back({
        .root = root.text,
        .apply = [syntax, &root](const Call& call) { return apply(*syntax, root, call); },
        .takes = syntax->takes_complex ? Rule::Takes::anything : Rule::Takes::plain,
        .name = syntax->name,
        .place = syntax->place,
        .is_local = syntax->roots.size() == 1 && !holds_operator(root),
        .clues = clues_of(root),
    });
  }
  return rules;
}

std::vector<Rule> compile_rules(std::string_view text, std::string_view file_name) {
  const SourceText source(text, file_name);
  std::vector<Rule> rules;
  for (RuleSyntax& parsed : parse(source))
    std::ranges::move(compile(std::move(parsed), source), std::back_inserter(rules));
  return rules;
}

std::vector<Rule> compile_pattern(std::string_view text, const std::string& name,
                                  std::function<Vals(const Match&)> replace) {
  const SourceText source(text, name);
  RuleSyntax parsed = parse_pattern(source);
  parsed.name = name;
  parsed.replace = std::move(replace);
  return compile(std::move(parsed), source);
}

}  // namespace suture::language

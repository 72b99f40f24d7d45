#include "handles/rules.hpp"

#include <algorithm>

#include "handles/rule_call.hpp"
#include "rewrite/builder/onnx_call.hpp"
#include "rewrite/language/text_rule.hpp"
#include "support/fail.hpp"
#include "support/spelling.hpp"

namespace suture::graph {
namespace {

using detail::RuleCall;
using detail::RuleList;

Match match_of(const Call& call, RuleCall& rule_call) {
  Match match;
  const Signature& signature = *call.signature;
  for (std::size_t index = 0; index < call.arguments.size(); ++index) {
    const Parameter* parameter = signature.input_at(index);
    const bool is_named = parameter != nullptr && parameter->keyword_only;
    (is_named ? match.named[parameter->name] : match.arguments.emplace_back()) = rule_call.wrap(call[index]);
  }
  for (const auto& [name, value] : call.keywords) match.named[name] = rule_call.wrap(value);
  if (call.node == nullptr) return match;
  for (const ir::Attribute& own : call.node->attributes) match.named[own.name] = rule_call.wrap(call[own.name]);
  match.nodes.push_back(rule_call.view().handle(*call.node));
  return match;
}

Match match_of(const language::Match& found, RuleCall& rule_call) {
  Match match{.nodes = rule_call.view().handles(found.nodes)};
  for (std::size_t slot = 0; slot < found.names.size(); ++slot)
    match.named[found.names[slot]] = rule_call.wrap(found.values[slot]);
  return match;
}

/// The engine would silently drop surplus results, so they are an error here.
Operands counted(Operands results, std::size_t most, std::string_view rule) {
  if (results.size() > std::max<std::size_t>(most, 1))
    fail(Status::usage, "the rule {} gives {} values for {} results", rule, results.size(), most);
  return results;
}

}  // namespace

const Operand& Match::operator[](std::size_t index) const {
  static const Operand none;
  return index < arguments.size() ? arguments[index] : none;
}

const Operand& Match::operator[](const std::string& name) const {
  if (const auto found = named.find(name); found != named.end()) return found->second;
  std::vector<std::string> known;
  known.reserve(named.size());
  for (const auto& entry : named) known.push_back(entry.first);
  fail(Status::usage, "the match has no `{}`{}", name, suggestion(name, known));
}

const RuleSet& RuleList::of(const Rules& rules) { return rules.list_->rules; }

RuleSet& RuleList::to_extend(Rules& rules) {
  if (rules.list_.use_count() > 1) rules.list_ = std::make_shared<RuleList>(*rules.list_);
  return rules.list_->rules;
}

Rules::Rules() : list_(std::make_shared<RuleList>()) {}

Rules& Rules::add_text(std::string_view text, std::string_view name) {
  RuleList::to_extend(*this).add_text(text, name);
  return *this;
}

Rules& Rules::add_file(const std::string& path) {
  RuleList::to_extend(*this).add_file(path);
  return *this;
}

Rules& Rules::add(const std::string& name, std::string_view pattern, Replacement replacement, Guard guard) {
  const auto replace = [name, replacement = std::move(replacement),
                        guard = std::move(guard)](const language::Match& found) {
    return RuleCall::run([&](RuleCall& rule_call) {
      const Match match = match_of(found, rule_call);
      return !guard || guard(match) ? counted(replacement(match), found.result_count(), name) : Operands{};
    });
  };
  for (Rule& rule : language::compile_pattern(pattern, name, replace)) RuleList::to_extend(*this).add(std::move(rule));
  return *this;
}

Rules& Rules::add_lowering(const std::string& op, Replacement replacement) {
  if (op.find("::") == std::string::npos && standard_operator(op) == nullptr && op.find('.') != std::string::npos)
    fail(Status::usage, "{:?} names no operator; write `domain::name`", op);
  const auto replace = [op, replacement = std::move(replacement)](const Call& call) {
    return Results::of(RuleCall::run(
        [&](RuleCall& rule_call) { return counted(replacement(match_of(call, rule_call)), call.output_count, op); }));
  };
  RuleList::to_extend(*this).add({.root = op, .apply = replace, .place = "the function for " + op});
  return *this;
}

}  // namespace suture::graph

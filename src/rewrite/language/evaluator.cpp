#include "rewrite/language/evaluator.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <range/v3/view/zip.hpp>

#include "rewrite/builder/builder.hpp"
#include "rewrite/builder/explainer.hpp"
#include "rewrite/builder/onnx_call.hpp"
#include "rewrite/builder/outliner.hpp"
#include "rewrite/builder/promotion.hpp"
#include "rewrite/builder/script_target.hpp"
#include "rewrite/builder/shaping.hpp"
#include "rewrite/builder/torch_call.hpp"
#include "rewrite/language/describe.hpp"
#include "rewrite/language/functions.hpp"
#include "support/fail.hpp"

namespace suture::language {
namespace {

using Kind = Expr::Kind;

const std::map<std::string_view, Val (*)(Val, Val)> binary_operators{
    {"+", [](Val a, Val b) { return a.is_list() && b.is_list() ? Val(joined({a.elements(), b.elements()})) : a + b; }},
    {"-", [](Val a, Val b) { return a - b; }},
    {"*", [](Val a, Val b) { return a * b; }},
    {"/", [](Val a, Val b) { return a / b; }},
    {"//", floor_div},
    {"%", floor_mod},
    {"==", [](Val a, Val b) { return a == b; }},
    {"!=", [](Val a, Val b) { return a != b; }},
    {"<", [](Val a, Val b) { return a < b; }},
    {"<=", [](Val a, Val b) { return a <= b; }},
    {">", [](Val a, Val b) { return a > b; }},
    {">=", [](Val a, Val b) { return a >= b; }},
    {"&&", [](Val a, Val b) { return a && b; }},
    {"||", [](Val a, Val b) { return a || b; }},
};

/// Whether a Python number would overflow or vanish in float16. PyTorch keeps it in float32.
bool may_exceed_half(Val operand) {
  if (!operand.is_number() || operand.is_complex()) return false;
  if (!operand.is_constant()) return true;
  const double magnitude = std::abs(operand.real());
  const FloatLimits half = float_limits(DType::float16);
  return std::isfinite(magnitude) && magnitude != 0 && (magnitude > half.max || magnitude < half.tiny);
}

class Evaluator {
 public:
  Evaluator(const RuleSyntax& rule, Match& match)
      : rule_(&rule), match_(&match), context_(&Builder::current().context()), script_(context_->script) {}

  Vals run() {
    const Node* before = Builder::current().mark().previous;
    for (const Clause& clause : rule_->clauses) {
      if (run_clause(clause)) continue;
      explain(Miss::Hurdle::clause, &clause - rule_->clauses.data(), [&] { return why_not(clause.value); });
      return {};
    }
    Vals results = rule_->replace ? rule_->replace(*match_) : rule_->outlines ? outline() : replacement();
    if (script_ != nullptr && !results.empty()) script_->admit(match_->nodes, match_->root_count, before, results);
    if (results.empty() && rule_->replace)
      explain(Miss::Hurdle::replacement, 0, [] { return "the rule's own code passes the match over"; });
    return results;
  }

 private:
  template <class Reason>
  void explain(Miss::Hurdle hurdle, std::size_t progress, Reason reason) const {
    if (context_->explainer != nullptr) context_->explainer->consider(hurdle, progress, match_->root.node, reason);
  }

  /// The first part of a condition that fails, with the values in it.
  std::string why_not(const Expr& condition) {
    if (condition.kind == Kind::binary && condition.text == "&&")
      return why_not(condition.children[truth(condition.children[0]) == true ? 1 : 0]);
    std::vector<std::string> facts;
    add_facts(condition, facts);
    return fmt::format("the guard `{}` {}{}{}", condition,
                       truth(condition) ? "does not hold" : "is not known to hold before the model runs",
                       facts.empty() ? "" : ": ", fmt::join(facts, ", and "));
  }

  void add_facts(const Expr& condition, std::vector<std::string>& facts) {
    const bool is_logical = condition.text == "!" || condition.text == "&&" || condition.text == "||";
    const auto is_literal = [](const Expr& each) { return each.kind == Kind::literal; };
    for (const Expr& part : condition.children.empty() ? std::span(&condition, 1) : std::span(condition.children)) {
      const bool is_written_literally =
          (part.kind == Kind::list || part.kind == Kind::unary) && std::ranges::all_of(part.children, is_literal);
      if (is_literal(part) || is_written_literally) continue;
      if (is_logical) {
        add_facts(part, facts);
        continue;
      }
      try {
        facts.push_back(fmt::format("{} is {}", part, describe(condition_value(part))));
      } catch (const Declined&) {
        // The guard short-circuited before this part, which may not be computable.
        facts.push_back(fmt::format("{} has no value", part));
      }
    }
  }

  /// Returns whether to go on.
  bool run_clause(const Clause& clause) {
    if (clause.kind == Clause::Kind::let) let(clause);
    if (clause.kind == Clause::Kind::promote) promote(clause);
    if (clause.kind != Clause::Kind::guard || truth(clause.value) == true) return true;
    if (!clause.reason.empty()) decline(clause.reason);
    return false;
  }

  Vals replacement() {
    const std::vector<Expr>& values = rule_->replacement;
    const std::size_t count = match_->result_count();
    Vals results;
    for (const Expr& each : values) {
      const bool fills_rest = &each == &values.back() && results.size() < count;
      const Vals built =
          values_of(each, fills_rest ? count - results.size() : 1, values.size() == 1 ? &match_->root : nullptr);
      results.insert(results.end(), built.begin(), built.end());
    }
    for (Val& result : results) {
      if (narrow_to_ && result.is_tensor() && result.type().dtype == DType::float32) result = result.to(*narrow_to_);
    }
    return results;
  }

  Vals outline() {
    if (script_ != nullptr)
      fail(Status::usage, "{}: `outline` makes an ONNX function, which a TorchScript file cannot hold.", rule_->place);
    if (context_->outliner == nullptr || match_->nodes.empty())
      decline("only the nodes of an ONNX graph can be outlined");
    const Expr& call = rule_->replacement.front();
    Vals results = context_->outliner->outline(call.text, positional(call), match_->nodes, match_->root_count);
    if (results.empty()) explain(Miss::Hurdle::other_rule, 0, [] { return "other rules changed it before outlining"; });
    return results;
  }

  void let(const Clause& clause) {
    Vals values = values_of(clause.value, clause.slots.size());
    if (clause.slots.size() > 1 && values[0].is_list() && (values.size() == 1 || values[1].is_none()))
      values = values[0].elements();
    if (values.size() != clause.slots.size())
      decline(fmt::format("`let` has {} names for {} values", clause.slots.size(), values.size()));
    assign(clause, values);
  }

  void assign(const Clause& clause, const Vals& values) {
    for (const auto [slot, value] : ranges::views::zip(clause.slots, values)) match_->values[slot] = value;
  }

  void promote(const Clause& clause) {
    Promotion policy = clause.promotion;
    Vals operands;
    for (const std::size_t slot : clause.slots) operands.push_back(match_->values[slot]);
    const DType result = result_type(operands, policy == Promotion::precise ? Promotion::floating : policy);
    if (result == DType::float16 && std::ranges::any_of(operands, may_exceed_half)) policy = Promotion::precise;
    if (policy == Promotion::precise && is_half(result)) narrow_to_ = result;
    operands = suture::promote(operands, policy);
    assign(clause, operands);
  }

  Val condition_value(const Expr& condition) {
    const bool outer = std::exchange(in_condition_, true);
    const Val found = value(condition);
    in_condition_ = outer;
    return found;
  }

  /// Nothing if it depends on the model's inputs.
  static std::optional<bool> truth(Val condition) {
    if (condition.is_none() || condition.is_list()) return !condition.elements().empty();
    return condition.is_constant() ? std::optional(condition.boolean()) : std::nullopt;
  }

  std::optional<bool> truth(const Expr& condition) { return truth(condition_value(condition)); }

  Vals choice(const Expr& conditional, std::size_t count, const Call* root) {
    const auto side = [&](std::size_t index) { return values_of(conditional.children[index], count, root); };
    const Val condition = condition_value(conditional.children[0]);
    if (const std::optional<bool> holds = truth(condition)) return side(*holds ? 1 : 2);
    if (script_ == nullptr) decline("the choice between two forms depends on what is known only at run time");
    return script_->choose(condition, [&] { return side(1); }, [&] { return side(2); });
  }

  /// Up to `count` results of an operator; one of anything else. `root` is given if they replace all of its results.
  Vals values_of(const Expr& expr, std::size_t count, const Call* root = nullptr) {
    if (expr.kind == Kind::conditional) return choice(expr, count, root);
    if (expr.kind != Kind::op) return {value(expr)};
    if (script_ != nullptr && standard_operator(expr.text) != nullptr) {
      fail(Status::usage,
           "{}: the rule builds ONNX's {}, which a TorchScript file cannot hold. Use PyTorch's operators, written "
           "`aten::name`; or to get ONNX, pass the rules to `suture export`.",
           rule_->place, expr.text);
    }
    const Vals arguments = positional(expr);
    Keywords keywords;
    for (const Expr& argument : expr.children) {
      if (!argument.keyword.empty()) keywords.push_back({argument.keyword, value(argument)});
    }
    if (script_ != nullptr) return script_->build(expr.text, arguments, keywords, count);
    if (root != nullptr && !torch_overloads(split_overload(expr.text).first).empty()) {
      Call call = torch_call(expr.text, arguments, keywords);
      call.unpacked_count = root->unpacked_count;
      call.declared = root->declared;
      return sublist(invoke(call), 0, static_cast<std::int64_t>(count));
    }
    const Signature* standard = count > 1 ? standard_operator(expr.text) : nullptr;
    if (standard != nullptr && !standard->outputs.back().variadic) count = std::min(count, standard->outputs.size());
    return ops(count, expr.text, arguments, keywords);
  }

  Vals positional(const Expr& call) {
    Vals found;
    for (const Expr& argument : call.children) {
      if (!argument.keyword.empty()) break;
      const Val given = value(argument);
      std::ranges::copy(argument.kind == Kind::rest ? given.elements() : Vals{given}, std::back_inserter(found));
    }
    return found;
  }

  Val value(const Expr& expr) {
    switch (expr.kind) {
      case Kind::variable:
      case Kind::rest: return match_->values[expr.slot];
      case Kind::list: return positional(expr);
      case Kind::op:
      case Kind::conditional: return values_of(expr, 1).front();
      case Kind::function: {
        const Vals arguments = positional(expr);
        const std::optional<Val> scripted = in_script(expr.text, arguments);
        return scripted ? *scripted : expr.function->call(arguments);
      }
      case Kind::unary: return unary(expr);
      case Kind::binary: return binary(expr);
      case Kind::index: return item(expr.children[0], value(expr.children[1]));
      case Kind::slice: return part(expr);
      default: return as_val(expr.literal);
    }
  }

  std::optional<Val> in_script(std::string_view name, const Vals& arguments) {
    return script_ != nullptr ? script_->compute(name, arguments) : std::nullopt;
  }

  /// In a condition, a constant 0-d tensor counts as its number, so that comparing it has a known result.
  Val operand(const Expr& expr) {
    const Val found = value(expr);
    return in_condition_ && found.is_tensor() && found.type().shape == Shape{} && found.is_constant()
               ? found.as_number()
               : found;
  }

  Val unary(const Expr& expr) {
    const Val a = operand(expr.children[0]);
    if (const std::optional<Val> scripted = in_script(expr.text, {a})) return *scripted;
    return expr.text == "-" ? -a : !a;
  }

  Val binary(const Expr& expr) {
    Val a = operand(expr.children[0]);
    if (a.is_number() && ((expr.text == "&&" && a.is(0)) || (expr.text == "||" && a.is(1)))) return a;
    if (script_ != nullptr && in_condition_ && (expr.text == "&&" || expr.text == "||")) return lazily(expr, a);
    Val b = operand(expr.children[1]);
    if (const std::optional<Val> scripted = in_script(expr.text, {a, b})) return *scripted;
    if (in_condition_ && (expr.text == "==" || expr.text == "!=")) {
      if (a.is_list() && b.is_tensor()) b = b.elements();
      if (b.is_list() && a.is_tensor()) a = a.elements();
    }
    return binary_operators.at(expr.text)(a, b);
  }

  /// In `present(mask) && is_bool(mask)`, the second side must not run unless the first holds.
  Val lazily(const Expr& logical, Val first) {
    const bool is_and = logical.text == "&&";
    const std::function<Vals()> second = [&] { return Vals{operand(logical.children[1])}; };
    const std::function<Vals()> settled = [&] { return Vals{!is_and}; };
    if (const std::optional<bool> holds = truth(first)) return (*holds == is_and ? second : settled)().front();
    return script_->choose(first, is_and ? second : settled, is_and ? settled : second).front();
  }

  Val item(const Expr& whole, Val index) {
    if (whole.kind != Kind::op || index.integer() < 0) return item(value(whole), index);
    const Signature* standard = standard_operator(whole.text);
    const bool is_single = standard != nullptr && standard->outputs.size() == 1 && !standard->outputs[0].variadic;
    const Vals results = values_of(whole, is_single ? 1 : index.integer() + 1);
    const Node* scripted = script_ != nullptr ? results[0].producer() : nullptr;
    return is_single || results[0].is_list() || (scripted != nullptr && scripted->outputs().size() == 1)
               ? item(results[0], index)
               : item(Val(results), index);
  }

  Val item(Val whole, Val index) {
    if (const std::optional<Val> scripted = in_script("[]", {whole, index})) return *scripted;
    if (whole.is_tensor()) return gather(whole, 0, index);
    const Vals items = whole.elements();
    const std::int64_t at = index.integer() + (index.integer() < 0 ? std::ssize(items) : 0);
    if (at < 0 || at >= std::ssize(items)) decline(fmt::format("{} has no item {}", whole, index));
    return items[at];
  }

  Val part(const Expr& expr) {
    const Val whole = value(expr.children[0]);
    const Val start = value(expr.children[1]);
    const Val stop = value(expr.children[2]);
    if (const std::optional<Val> scripted = in_script("[:]", {whole, start, stop})) return *scripted;
    if (whole.is_tensor()) return slice(whole, 0, start, stop);
    return sublist(whole.elements(), start.value_or(0).integer(), stop.value_or(INT64_MAX).integer());
  }

  const RuleSyntax* rule_;
  Match* match_;
  const BuildContext* context_;
  ScriptTarget* script_;
  bool in_condition_ = false;
  /// The dtype that float32 results go back to, after a clause has widened the operands.
  std::optional<DType> narrow_to_;
};

}  // namespace

Val as_val(const Literal& literal) {
  return std::visit(
      []<class Held>(const Held& held) -> Val {
        if constexpr (std::is_same_v<Held, std::monostate>) {
          return {};
        } else {
          return held;
        }
      },
      literal);
}

Vals build_replacement(const RuleSyntax& rule, Match& match) { return Evaluator(rule, match).run(); }

}  // namespace suture::language

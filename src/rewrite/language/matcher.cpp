#include "rewrite/language/matcher.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <range/v3/algorithm/all_of.hpp>
#include <range/v3/view/zip.hpp>

#include "rewrite/builder/builder.hpp"
#include "rewrite/builder/explainer.hpp"
#include "rewrite/builder/script_target.hpp"
#include "rewrite/builder/torch_call.hpp"
#include "rewrite/language/arguments.hpp"
#include "rewrite/language/describe.hpp"
#include "rewrite/language/evaluator.hpp"
#include "support/fail.hpp"

namespace suture::language {
namespace {

using Kind = Expr::Kind;
using Hurdle = Miss::Hurdle;

/// Ordinary patterns need fewer retries than this, and are spared the cost of looking ahead.
constexpr std::size_t retries_without_lookahead = 64;
/// Repeated variables and guards make matching NP-hard, so some patterns can only be refused.
constexpr std::size_t max_retries = 100'000;

/// A depth-first search. Each step either leads to a replacement, or leaves the state as it found it.
class Matcher {
 public:
  Matcher(const RuleSyntax& rule, const Call& call)
      : rule_(&rule), call_(&call), builder_(&Builder::current()), variables_(rule.variables.size()) {}

  Results run(const Expr& root) {
    is_named_ = root.names_result;
    if (!match_root(root, *call_) && !reason_.empty()) decline(reason_);
    return std::move(results_);
  }

 private:
  struct Goal {
    const Expr* pattern;
    Val argument;
    /// The node whose argument it is.
    const Node* node;
  };

  /// Records why this attempt failed, for --explain, and returns false. Attempts are ranked by the nodes that they
  /// matched, then by the arguments, then by `bonus`.
  template <class Reason>
  bool miss(const Node* node, Reason reason, std::size_t bonus = 0) const {
    if (Explainer* explainer = builder_->context().explainer) {
      const std::size_t nodes = inner_nodes_.size() + other_roots_.size();
      explainer->consider(Hurdle::pattern, (nodes << 16U) + (2 * goals_met_) + bonus, node, reason);
    }
    return false;
  }

  static std::string role_of(const Goal& goal) {
    if (!goal.pattern->keyword.empty()) return fmt::format("`{}`", goal.pattern->keyword);
    const Value* held = goal.argument.is_none() || goal.node == nullptr ? nullptr : goal.argument.term()->value;
    for (std::size_t index = 0; held != nullptr && index < goal.node->inputs().size(); ++index) {
      if (goal.node->input(index) != held) continue;
      const Parameter* parameter = goal.node->signature().input_at(index);
      return parameter != nullptr ? fmt::format("input {} (`{}`)", index, parameter->name)
                                  : fmt::format("input {}", index);
    }
    return "an argument";
  }

  bool miss(const Goal& goal, std::string_view remark = "") const {
    const auto reason = [&] {
      return fmt::format("{} is {}, where the pattern has `{}`{}", role_of(goal), describe_with_source(goal.argument),
                         *goal.pattern, remark);
    };
    const bool is_same_kind = (goal.pattern->kind == Kind::op) == (goal.argument.producer() != nullptr);
    return miss(goal.node, reason, is_same_kind ? 1 : 0);
  }

  bool match_root(const Expr& pattern, const Call& call) {
    if (!pattern.names_result) return match_call(pattern, call);
    const Val result = call.node != nullptr && call.output_count > 0 ? Val::of(&call.node->output()) : Val();
    std::optional<Val>& variable = variables_[pattern.slot];
    if (variable) return variable->is_same(result) && match_call(pattern, call);
    variable = result;
    if (match_call(pattern, call)) return true;
    variable.reset();
    return false;
  }

  bool match_call(const Expr& pattern, const Call& call) {
    std::optional<Vals> arguments = arguments_for(pattern, call);
    if (!arguments) return miss(call.node, [&] { return why_no_arguments(pattern, call); });
    if (match_each(pattern, *arguments, call.node)) return true;
    return swap_operands(pattern, call, *arguments) && match_each(pattern, *arguments, call.node, true);
  }

  /// Returns whether there is another order to try.
  static bool swap_operands(const Expr& pattern, const Call& call, Vals& arguments) {
    if (!is_commutative(pattern, call) || arguments[0].is_same(arguments[1])) return false;
    std::swap(arguments[0], arguments[1]);
    return true;
  }

  /// Whether another choice can still lead to a match. Without this, each choice would double the work.
  bool is_worth_retrying() {
    if (++retries_ > max_retries) {
      fail(Status::usage,
           "{}: the pattern matches a {} in more than {} ways, which are too many to try. Split the rule into smaller "
           "ones, or write operators and constants in place of its variables.",
           rule_->place, call_->signature->name, max_retries);
    }
    return retries_ <= retries_without_lookahead ||
           std::ranges::all_of(goals_, [&](const Goal& goal) { return may_match(*goal.pattern, goal); });
  }

  /// Compares only operators and constants, so that the answer for a node can be remembered.
  bool may_match(const Expr& pattern, const Goal& goal) {
    switch (pattern.kind) {
      case Kind::literal:
      case Kind::approximate: return is_literal(pattern, goal);
      case Kind::named:
      case Kind::alternatives:
        return std::ranges::any_of(pattern.children, [&](const Expr& each) { return may_match(each, goal); });
      case Kind::op: return is_result_of(pattern, goal.argument) && may_match(pattern, *goal.argument.producer());
      default: return true;
    }
  }

  bool may_match(const Expr& pattern, Node& node) {
    const auto [known, is_new] = lookahead_.try_emplace({&pattern, &node}, false);
    if (!is_new || !is_matchable(node)) return known->second;
    const Call call = Call::of(node);
    std::optional<Vals> arguments = arguments_for(pattern, call);
    const auto all_may_match = [&] {
      return ranges::all_of(ranges::views::zip(pattern.children, *arguments),
                            [&](const auto& pair) { return may_match(pair.first, {&pair.first, pair.second, &node}); });
    };
    return known->second =
               arguments && (all_may_match() || (swap_operands(pattern, call, *arguments) && all_may_match()));
  }

  bool match_each(const Expr& parent, const Vals& arguments, const Node* node, bool is_retry = false) {
    const std::vector<Expr>& patterns = parent.children;
    for (std::size_t index = patterns.size(); index-- > 0;)
      goals_.push_back({&patterns[index], arguments[index], node});
    if ((!is_retry || is_worth_retrying()) && match_remaining()) return true;
    goals_.resize(goals_.size() - patterns.size());
    return false;
  }

  bool match_remaining() {
    if (goals_.empty()) return other_roots_.size() + 1 < rule_->roots.size() ? match_next_root() : finish();
    const Goal goal = goals_.back();
    goals_.pop_back();
    ++goals_met_;
    if (match(*goal.pattern, goal)) return true;
    --goals_met_;
    goals_.push_back(goal);
    return false;
  }

  /// `pattern` is that of the goal, or a part of it.
  bool match(const Expr& pattern, const Goal& goal) {
    switch (pattern.kind) {
      case Kind::wildcard: return match_remaining();
      case Kind::literal:
      case Kind::approximate: return is_literal(pattern, goal) ? match_remaining() : miss(goal);
      case Kind::list: return match_list(pattern, goal);
      case Kind::op: return match_producer(pattern, goal);
      case Kind::alternatives:
        return std::ranges::any_of(pattern.children, [&](const Expr& each) {
          return (&each == pattern.children.data() || is_worth_retrying()) && match(each, goal);
        });
      default: return bind(pattern, goal);
    }
  }

  static bool is_literal(const Expr& pattern, const Goal& goal) {
    const bool is_axis = goal.pattern->keyword == "axis" && goal.node != nullptr;
    return matches_literal(pattern.literal, goal.argument, pattern.kind == Kind::approximate) ||
           (is_axis && is_same_axis(*goal.node, as_val(pattern.literal), goal.argument));
  }

  bool bind(const Expr& pattern, const Goal& goal) {
    const Val argument = goal.argument;
    if (!pattern.optional && pattern.kind != Kind::named) {
      if (argument.is_none()) return miss(goal, "; a variable takes None only if `?` follows it");
      const ScriptTarget* script = builder_->context().script;
      if (script != nullptr && script->may_be_none(argument))
        return miss(goal, "; it may be None, which a variable takes only if `?` follows it");
    }
    const auto inner = [&] {
      return pattern.kind == Kind::named ? match(pattern.children[0], goal) : match_remaining();
    };
    std::optional<Val>& variable = variables_[pattern.slot];
    if (variable) {
      return are_same(*variable, argument) ? inner() : miss(goal.node, [&] {
        return fmt::format("`{}` is {} here, but {} before", pattern.text, describe_with_source(argument),
                           describe_with_source(*variable));
      });
    }
    variable = argument;
    if (inner()) return true;
    variable.reset();
    return false;
  }

  /// Exporters repeat small constants, so equal ones count as one value.
  static bool are_same(Val a, Val b) {
    if (a.is_same(b)) return true;
    if (!a.is_tensor() || !b.is_tensor()) return false;
    const std::optional<Tensor> first = a.constant();
    return first && first->element_count() <= max_contents && first == b.constant();
  }

  bool match_list(const Expr& pattern, const Goal& goal) {
    const Val argument = goal.argument;
    const bool is_vector =
        argument.is_tensor() && argument.has_rank() && argument.rank() == 1 && argument.is_constant();
    if (!argument.is_list() && (!is_vector || argument.fixed_dim(0) > max_contents)) return miss(goal);
    Vals items = argument.elements();
    if (!pattern.children.empty() && pattern.children.back().kind == Kind::rest &&
        items.size() + 1 >= pattern.children.size()) {
      const Val rest = Vals(items.begin() + std::ssize(pattern.children) - 1, items.end());
      items.resize(pattern.children.size());
      items.back() = rest;
    }
    const auto may_match_item = [](const Expr& item, Val found) {
      return item.kind != Kind::literal || matches_literal(item.literal, found, false);
    };
    return std::ranges::equal(pattern.children, items, may_match_item) ? match_each(pattern, items, goal.node)
                                                                       : miss(goal);
  }

  bool match_producer(const Expr& pattern, const Goal& goal) {
    if (!is_result_of(pattern, goal.argument)) return miss(goal);
    Node* node = goal.argument.producer();
    if (!is_matchable(*node)) {
      return miss(goal, builder_->pinned.contains(node) ? ", but it touches a tensor that is written in place"
                                                        : ", but that node lies in an outer graph");
    }
    inner_nodes_.push_back(node);
    if (match_call(pattern, Call::of(*node))) return true;
    inner_nodes_.pop_back();
    return false;
  }

  static bool is_of(const Expr& pattern, const Node& node) { return node.is(split_overload(pattern.text).first); }

  static bool is_result_of(const Expr& pattern, Val argument) {
    const Node* node = argument.producer();
    return node != nullptr && argument.term()->value->index() == pattern.result && is_of(pattern, *node);
  }

  bool is_matchable(const Node& node) const {
    return &node.graph() == &builder_->graph() && !builder_->pinned.contains(&node);
  }

  bool match_next_root() {
    if (call_->node == nullptr) return false;
    const Expr& root = rule_->roots[other_roots_.size() + 1];
    for (const Expr& pattern : alternatives_of(root)) {
      for (Node* node : candidates(pattern)) {
        // The candidates for a second root are as many as the graph has; only further roots multiply them.
        if (is_root(node) || (!other_roots_.empty() && !is_worth_retrying())) continue;
        other_roots_.push_back(node);
        if (match_root(pattern, Call::of(*node))) return true;
        other_roots_.pop_back();
      }
    }
    return miss(call_->node, [&] { return fmt::format("there is no `{}` to go with it", root); }, 2);
  }

  /// The values that `pattern` could match, given the variables that are bound so far.
  std::vector<const Value*> anchors(const Expr& pattern) const {
    const bool is_bound = (pattern.kind == Kind::variable || pattern.kind == Kind::named) && variables_[pattern.slot];
    if (is_bound && variables_[pattern.slot]->is_tensor()) return {&variables_[pattern.slot]->value()};
    std::vector<const Value*> found;
    if (pattern.kind == Kind::op) {
      for (const Node* node : candidates(pattern))
        found.insert(found.end(), node->outputs().begin(), node->outputs().end());
    } else {
      for (const Expr& child : pattern.children) std::ranges::copy(anchors(child), std::back_inserter(found));
    }
    return found;
  }

  /// The nodes that an operator pattern could match, in the order of the graph.
  std::vector<Node*> candidates(const Expr& pattern) const {
    std::vector<Node*> found;
    const auto add = [&](Node* node) {
      if (node != nullptr && is_of(pattern, *node) && is_matchable(*node)) found.push_back(node);
    };
    if (pattern.names_result && variables_[pattern.slot]) add(variables_[pattern.slot]->producer());
    for (auto child = pattern.children.begin(); found.empty() && child != pattern.children.end(); ++child) {
      for (const Value* value : anchors(*child)) {
        for (const Use& use : value->uses()) add(use.user);
      }
    }
    std::ranges::sort(found, [](const Node* a, const Node* b) { return a->precedes(*b); });
    return found;
  }

  bool is_root(const Node* node) const {
    return node == call_->node || std::ranges::find(other_roots_, node) != other_roots_.end();
  }

  /// A reader of the node outside the match, which would keep the node alive; null if there is none.
  const Node* outside_reader(const Node* node) const {
    if (node->is("Constant") || is_root(node)) return nullptr;
    for (const Value* output : node->outputs()) {
      for (const Use& use : output->uses()) {
        if (is_root(use.user) || std::ranges::find(inner_nodes_, use.user) != inner_nodes_.end()) continue;
        // Patterns see through the node that makes a list.
        const Node* reader = use.user->is("prim::ListConstruct") ? outside_reader(use.user) : use.user;
        if (reader != nullptr) return reader;
      }
    }
    return nullptr;
  }

  bool is_closed() const {
    const auto open = std::ranges::find_if(inner_nodes_, [&](const Node* node) { return outside_reader(node); });
    if (open == inner_nodes_.end()) return true;
    if (Explainer* explainer = builder_->context().explainer) {
      explainer->consider(Hurdle::outside_reader, 0, *open, [&] {
        return fmt::format("its result is also read by {}; with the clause `shared` the rule applies all the same",
                           explainer->place_of(*outside_reader(*open)));
      });
    }
    return false;
  }

  Match found() const {
    Match match{.names = rule_->variables, .root_count = other_roots_.size() + 1, .root = *call_};
    for (const std::optional<Val>& variable : variables_) match.values.push_back(variable.value_or(Val()));
    if (call_->node == nullptr) return match;
    match.nodes.push_back(call_->node);
    match.nodes.insert(match.nodes.end(), other_roots_.begin(), other_roots_.end());
    match.nodes.insert(match.nodes.end(), inner_nodes_.begin(), inner_nodes_.end());
    return match;
  }

  Vals replacement(Match& match, const Builder::Mark& mark) const {
    Vals values = build_replacement(*rule_, match);
    if (values.empty() || !is_named_ || call_->node == nullptr) return values;
    // A replacement can read a named root. The driver checks for cycles only if there are several roots.
    for (const Node* built = call_->node->previous(); built != mark.previous; built = built->previous()) {
      const auto is_of_root = [&](const Value* operand) { return operand->producer() == call_->node; };
      if (std::ranges::any_of(operands(*built), is_of_root))
        decline("the replacement would make a cycle: it reads the result that it replaces");
    }
    return values;
  }

  bool finish() {
    if (!rule_->is_shared && !is_closed()) return false;
    Match match = found();
    const Builder::Mark mark = builder_->mark();
    try {
      results_.values = replacement(match, mark);
    } catch (Declined& declined) {
      reason_ = std::move(declined.reason);
      if (Explainer* explainer = builder_->context().explainer)
        explainer->consider(Hurdle::replacement, 0, call_->node, [&] { return "the rule declines: " + reason_; });
    }
    if (results_.values.empty()) builder_->roll_back(mark);
    results_.other_roots = other_roots_;
    return !results_.values.empty();
  }

  const RuleSyntax* rule_;
  const Call* call_;
  Builder* builder_;
  bool is_named_ = false;
  std::vector<std::optional<Val>> variables_;
  std::vector<Goal> goals_;
  std::size_t goals_met_ = 0;
  std::size_t retries_ = 0;
  std::map<std::pair<const Expr*, const Node*>, bool> lookahead_;
  std::vector<Node*> inner_nodes_;
  std::vector<Node*> other_roots_;
  Results results_;
  std::string reason_;
};

}  // namespace

Results apply(const RuleSyntax& rule, const Expr& root, const Call& call) { return Matcher(rule, call).run(root); }

}  // namespace suture::language

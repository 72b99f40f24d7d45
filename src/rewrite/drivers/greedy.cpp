#include "rewrite/drivers/greedy.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <boost/unordered/unordered_flat_set.hpp>
#include <deque>
#include <set>

#include "analysis/aliasing/aliases.hpp"
#include "diagnostics/example_recorder.hpp"
#include "ir/dead_code.hpp"
#include "ir/placeholder.hpp"
#include "ir/search.hpp"
#include "rewrite/drivers/rule_index.hpp"
#include "support/fail.hpp"

namespace suture {
namespace {

/// Copies the name and type of a replaced value to its replacement, where the replacement's are missing or less
/// precise.
void inherit(Value& built, const Value& replaced) {
  if (built.name.empty()) built.name = replaced.name;
  if (!built.annotations) built.annotations = replaced.annotations;
  Type& type = built.type;
  if (type.kind == Type::Kind::unknown) type = replaced.type;
  if (contradicts(type, replaced.type) || !replaced.type.shape) return;
  if (!type.shape) type.shape = replaced.type.shape;
  for (std::size_t axis = 0; axis < type.shape->size(); ++axis) {
    if (!(*type.shape)[axis].is_constant()) (*type.shape)[axis] = (*replaced.type.shape)[axis];
  }
}

/// Moves what `values` depend on to before the earliest root, so that they can replace all the roots. Fails, moving
/// nothing, if they depend on a root, which would make a cycle.
bool hoist(const std::vector<Value*>& values, const std::vector<Node*>& roots, const std::vector<Node*>& built) {
  const auto in_order = [](const Node* a, const Node* b) { return a->precedes(*b); };
  Node& first = **std::ranges::min_element(roots, in_order);
  std::vector<Value*> read = values;
  for (const Node* node : built) std::ranges::copy(operands(*node), std::back_inserter(read));
  const std::unordered_set<Node*> is_built(built.begin(), built.end());
  std::vector<Node*> needed = upstream_from(first, read);
  std::erase_if(needed, [&](Node* node) { return is_built.contains(node); });
  const auto must_stay = [&](const Node* node) { return std::ranges::count(roots, node) > 0 || has_effect(*node); };
  if (std::ranges::any_of(needed, must_stay)) return false;
  needed.insert(needed.end(), built.rbegin(), built.rend());
  for (Node* node : needed) first.graph().move_before(first, *node);
  return true;
}

class Driver {
 public:
  Driver(Graph& graph, const RuleSet& rules, const GreedyOptions& options, Report& report)
      : graph_(&graph),
        index_(rules, options.skip),
        options_(&options),
        report_(&report),
        builder_(graph.exit(), options.context) {
    if (options.context.script == nullptr) builder_.pinned = nodes_touched_by_writes(graph);
    builder_.pinned.insert(options.pinned.begin(), options.pinned.end());
  }

  std::size_t run() {
    // A change can enable a rule far from it, so sweeps go on until one finds nothing.
    for (std::size_t before = SIZE_MAX; before != rewrites_;) {
      before = rewrites_;
      std::size_t nodes = 0;
      walk(*graph_, [&](Node& node) {
        ++nodes;
        enqueue(node);
      });
      if (max_rewrites_ == 0) max_rewrites_ = 1000 + (20 * nodes);
      while (!work_.empty()) {
        Node& node = *work_.front();
        work_.pop_front();
        queued_.erase(&node);
        if (!node.is_erased()) visit(node);
      }
    }
    return rewrites_;
  }

 private:
  /// A node is queued only once, or one with many inputs would be visited again for each input that changes.
  void enqueue(Node& node) {
    if (index_.has_rules_for(node) && queued_.insert(&node).second) work_.push_back(&node);
  }

  void visit(Node& node) {
    const std::vector<const Rule*>& candidates = index_.candidates(node);
    if (candidates.empty() || builder_.pinned.contains(&node)) return;
    builder_.forget_vals();
    builder_.move_to(node);
    builder_.node_name = node.name;
    builder_.origin = node.origin;
    const Call call = Call::of(node);
    for (const Rule* rule : candidates) {
      if (try_to_apply(*rule, call)) return;
    }
  }

  bool try_to_apply(const Rule& rule, const Call& call) {
    const Builder::Mark mark = builder_.mark();
    std::string reason;
    const std::optional<Results> results = builder_.try_rule(rule, call, reason);
    if (!results) return false;
    std::vector<Node*> roots{call.node};
    roots.insert(roots.end(), results->other_roots.begin(), results->other_roots.end());
    std::vector<Value*> old_values;
    for (const Node* root : roots) old_values.insert(old_values.end(), root->outputs().begin(), root->outputs().end());

    const auto new_values = replacements(rule, old_values, results->values, reason);
    std::vector<Node*> built;  // the last first
    for (Node* node = call.node->previous(); node != mark.previous; node = node->previous()) built.push_back(node);
    if (!new_values || (roots.size() > 1 && !hoist(*new_values, roots, built))) {
      builder_.roll_back(mark);
      if (new_values) reason = "the replacement would make a cycle: it needs a value that depends on a root";
      if (options_->on_refusal) options_->on_refusal(rule, *call.node, reason);
      return false;
    }
    if (options_->on_rewrite) options_->on_rewrite(rule, *call.node);
    if (ExampleRecorder* examples = options_->context.examples; examples && !examples->find(rule.label()))
      examples->add_replacement(rule.label(), roots, built, old_values, *new_values);
    commit(rule, roots, built, old_values, *new_values);
    return true;
  }

  /// One for each old value, or null for one that nothing reads. Nothing, and a `reason`, if one is unusable.
  std::optional<std::vector<Value*>> replacements(const Rule& rule, const std::vector<Value*>& old_values,
                                                  const Vals& results, std::string& reason) const {
    std::vector<Value*> found(old_values.size());
    for (std::size_t index = 0; index < old_values.size(); ++index) {
      const Value& old = *old_values[index];
      const Val result = index < results.size() ? results[index] : Val();
      if (result.is_none() && old.uses().empty()) continue;
      try {
        found[index] =
            &(result.is_tensor() || old.type.dtype == DType::undefined ? result : result.to(old.type.dtype)).value();
      } catch (const Declined& declined) {
        reason = result.is_none() ? fmt::format("the replacement has no value for result {}, which is read", index)
                                  : declined.reason;
        return std::nullopt;
      }
      if (found[index] == &old) {
        reason = "the replacement is the value that it would replace";
        return std::nullopt;
      }
      if (contradicts(old.type, found[index]->type)) {
        fail(Status::usage,
             "{}: the rule {} replaces {}, a {}, with a {}. A replacement must keep the dtype and shape.", rule.place,
             rule.label(), old.name.empty() ? "a value" : old.name, old.type, found[index]->type);
      }
    }
    return found;
  }

  void commit(const Rule& rule, const std::vector<Node*>& roots, const std::vector<Node*>& built,
              const std::vector<Value*>& old_values, const std::vector<Value*>& new_values) {
    const Node& root = *roots.front();
    const auto origin = std::make_shared<const Origin>(Origin{root.origin ? root.origin->source : "", rule.label()});
    for (Node* node : built) {
      node->origin = origin;
      work_.push_front(node);
    }
    for (std::size_t index = 0; index < old_values.size(); ++index) {
      Value* replacement = new_values[index];
      if (replacement == nullptr) continue;
      if (std::ranges::find(built, replacement->producer()) != built.end()) {
        inherit(*replacement, *old_values[index]);
        if (index == 0) replacement->producer()->name = root.name;
      }
      for (const Use& use : old_values[index]->uses()) {
        if (!use.user->is_exit()) enqueue(*use.user);
      }
      old_values[index]->replace_uses_with(*replacement);
    }
    std::vector<Node*> maybe_dead = built;
    for (Node* each : roots) erase(*each, maybe_dead);
    while (!maybe_dead.empty()) {
      Node& candidate = *maybe_dead.back();
      maybe_dead.pop_back();
      if (!candidate.is_erased() && is_dead(candidate)) erase(candidate, maybe_dead);
    }
    count_rewrite(rule);
  }

  /// Adds the producers of its operands to `maybe_dead`, as they may be dead now.
  static void erase(Node& node, std::vector<Node*>& maybe_dead) {
    for (const Value* operand : operands(node)) {
      if (operand->producer() != nullptr) maybe_dead.push_back(operand->producer());
    }
    node.graph().erase(node);
  }

  void count_rewrite(const Rule& rule) {
    ++report_->changes[rule.label()];
    for (std::string& sentence : std::exchange(builder_.notes, {})) report_->note(std::move(sentence));
    builder_.applied.clear();
    if (++rewrites_ > max_rewrites_ / 2) looping_rules_.insert(fmt::format("{} ({})", rule.label(), rule.place));
    if (rewrites_ <= max_rewrites_) return;
    fail(Status::usage,
         "the rules never finish: {} still fired after {} rewrites. They undo each other, or match what they build; "
         "add a guard.",
         fmt::join(looping_rules_, " and "), max_rewrites_ / 2);
  }

  Graph* graph_;
  RuleIndex index_;
  const GreedyOptions* options_;
  Report* report_;
  Builder builder_;
  std::deque<Node*> work_;
  boost::unordered_flat_set<const Node*> queued_;
  std::size_t rewrites_ = 0;
  std::size_t max_rewrites_ = 0;
  std::set<std::string> looping_rules_;
};

}  // namespace

std::size_t rewrite_greedily(Graph& graph, const RuleSet& rules, const GreedyOptions& options, Report& report) {
  if (rules.all().empty()) return 0;
  const std::size_t rewrites = Driver(graph, rules, options, report).run();
  // Rules that declined may have left constants behind.
  walk_graphs(graph, [](Graph& each) { each.remove_unused_initializers(); });
  return rewrites;
}

}  // namespace suture

// A search with conflict-directed backjumping. It takes the most likely choice at each node. Where the batch cannot
// pass a node, it returns to the latest choice that the inputs of that node depend on.

#include "passes/edit/batch/search.hpp"

#include <algorithm>
#include <set>

#include "diagnostics/faults.hpp"
#include "support/fail.hpp"

namespace suture::editing::batching {
namespace {

/// One step of the search. A node with subgraphs is visited twice: before them and after them.
struct Visit {
  Node* node;
  bool is_entry = false;
  Choices choices;
  std::size_t chosen = 0;
  /// The earlier choices that contributed to the failure of its own.
  std::set<std::size_t> conflicts;

  std::vector<Value*> defined() const {
    std::vector<Value*> values;
    if (!is_entry) values.assign(node->outputs().begin(), node->outputs().end());
    for (const Subgraph& inner : node->subgraphs()) {
      if (is_entry) std::ranges::copy(inner.graph->inputs(), std::back_inserter(values));
    }
    return values;
  }

  std::vector<Value*> read() const {
    std::vector<Value*> values(node->inputs().begin(), node->inputs().end());
    for (const Subgraph& inner : node->subgraphs()) {
      if (is_entry) break;
      std::ranges::copy(inner.graph->inputs(), std::back_inserter(values));
      std::ranges::copy(inner.graph->outputs(), std::back_inserter(values));
    }
    return values;
  }
};

class Search {
 public:
  Search(const Editor& editor, Trace& trace) : editor_(editor), trace_(trace) { add_visits(editor.graph()); }

  std::vector<Step> run() {
    std::size_t budget = 20'000 + (20 * visits_.size());
    std::optional<std::pair<std::size_t, std::string>> furthest;
    for (std::size_t at = 0; at < visits_.size(); ++at, budget -= budget > 0 ? 1 : 0) {
      try {
        open(visits_[at]);
      } catch (const Blocked& blocked) {
        if (!furthest || at > furthest->first) furthest = {at, blocked.reason};
        const std::optional<std::size_t> choice = budget > 0 ? next_choice(at) : std::nullopt;
        if (!choice) refuse(*visits_[furthest->first].node, furthest->second);
        at = *choice;
      }
      take(at);
    }
    std::vector<Step> steps;
    steps.reserve(visits_.size());
    for (Visit& visit : visits_) steps.push_back({visit.node, std::move(visit.choices[visit.chosen])});
    return steps;
  }

 private:
  void add_visits(const Graph& graph) {
    for (Node& node : graph) {
      if (!node.subgraphs().empty()) visits_.push_back({&node, true});
      for (const Subgraph& inner : node.subgraphs()) add_visits(*inner.graph);
      visits_.push_back({&node});
    }
    visits_.push_back({&graph.exit()});
  }

  void open(Visit& visit) {
    Node& node = *visit.node;
    if (visit.is_entry) {
      visit.choices = with_old_counts(node, trace_, [&] { return enter(node, trace_); });
    } else if (!node.subgraphs().empty()) {
      visit.choices = leave(node, trace_);
    } else if (std::optional<Choice> choice = through_count(node, trace_)) {
      visit.choices = {*std::move(choice)};
    } else {
      visit.choices = with_old_counts(
          node, trace_, [&] { return node.is_exit() ? Choices(1) : through_node(editor_, node, trace_); });
    }
    visit.chosen = 0;
    visit.conflicts.clear();
  }

  /// The latest visits with several choices that the inputs of this one depend on.
  std::set<std::size_t> forks_behind(const Visit& visit) const {
    std::set<std::size_t> forks;
    for (const Value* value : visit.read()) {
      if (const auto found = latest_forks_.find(value); found != latest_forks_.end())
        forks.insert(found->second.begin(), found->second.end());
    }
    return forks;
  }

  void take(std::size_t at) {
    const Visit& visit = visits_[at];
    std::set<std::size_t> forks = forks_behind(visit);
    if (visit.choices.size() > 1) forks.insert(at);
    // A wrong choice shows within a few reshapes, and keeping all would take quadratic time.
    constexpr std::size_t remembered = 6;
    while (forks.size() > remembered) forks.erase(forks.begin());
    for (Value* value : visit.defined()) {
      trace_.set_layout(*value, std::nullopt);
      trace_.set_counts_batch(*value, false);
      latest_forks_[value].assign(forks.begin(), forks.end());
    }
    for (const auto& [value, layout] : visit.choices[visit.chosen].layouts) trace_.set_layout(*value, layout);
    for (const Value* value : visit.choices[visit.chosen].counts) trace_.set_counts_batch(*value, true);
  }

  /// Advances the latest visit that `blocked` depends on and that has another choice, and returns its position.
  std::optional<std::size_t> next_choice(std::size_t blocked) {
    for (std::set<std::size_t> conflicts = forks_behind(visits_[blocked]); !conflicts.empty();) {
      const std::size_t at = conflicts.extract(std::prev(conflicts.end())).value();
      Visit& visit = visits_[at];
      visit.conflicts.merge(conflicts);
      if (++visit.chosen < visit.choices.size()) return at;
      conflicts = forks_behind(visit);
      conflicts.merge(visit.conflicts);
    }
    return std::nullopt;
  }

  const Editor& editor_;
  Trace& trace_;
  std::vector<Visit> visits_;
  std::unordered_map<const Value*, std::vector<std::size_t>> latest_forks_;
};

}  // namespace

std::vector<Step> propagate_batch(const Editor& editor, Trace& trace) { return Search(editor, trace).run(); }

void refuse(const Node& node, std::string_view reason) {
  fail(Status::model,
       "the batch cannot be changed: {}{} {}.\nCut that part off with --to, or export the model again with a dynamic "
       "batch.",
       place_of(node), node.name.empty() ? "" : fmt::format(" ({})", node.signature().name), reason);
}

}  // namespace suture::editing::batching

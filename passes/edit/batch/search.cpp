// Takes the most natural passage at each node. At an obstacle, it goes back to the latest choice that the node's
// inputs depend on, past all those that have nothing to do with it.

#include "passes/edit/batch/search.hpp"

#include <algorithm>
#include <set>

#include "diagnostics/faults.hpp"
#include "support/fail.hpp"

namespace suture::editing::batching {
namespace {

/// A node with subgraphs has two, with the stations of its subgraphs between them.
struct Station {
  Node* node;
  bool is_entry = false;
  Passages passages;
  std::size_t chosen = 0;
  /// The earlier choices that had a part in the failures of its passages.
  std::set<std::size_t> culprits;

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
  Search(const Editor& editor, Trace& trace) : editor_(editor), trace_(trace) { add_stations(editor.graph()); }

  std::vector<Step> run() {
    std::size_t fuel = 20'000 + (20 * stations_.size());
    std::optional<std::pair<std::size_t, std::string>> furthest;
    for (std::size_t at = 0; at < stations_.size(); ++at, fuel -= fuel > 0 ? 1 : 0) {
      try {
        open(stations_[at]);
      } catch (const Obstacle& obstacle) {
        if (!furthest || at > furthest->first) furthest = {at, obstacle.reason};
        const std::optional<std::size_t> choice = fuel > 0 ? next_choice(at) : std::nullopt;
        if (!choice) refuse(*stations_[furthest->first].node, furthest->second);
        at = *choice;
      }
      take(at);
    }
    std::vector<Step> steps;
    steps.reserve(stations_.size());
    for (Station& station : stations_) steps.push_back({station.node, std::move(station.passages[station.chosen])});
    return steps;
  }

 private:
  void add_stations(const Graph& graph) {
    for (Node& node : graph) {
      if (!node.subgraphs().empty()) stations_.push_back({&node, true});
      for (const Subgraph& inner : node.subgraphs()) add_stations(*inner.graph);
      stations_.push_back({&node});
    }
    stations_.push_back({&graph.exit()});
  }

  void open(Station& station) {
    Node& node = *station.node;
    if (station.is_entry) {
      station.passages = with_old_counts(node, trace_, [&] { return enter(node, trace_); });
    } else if (!node.subgraphs().empty()) {
      station.passages = leave(node, trace_);
    } else if (std::optional<Passage> passage = pass_count(node, trace_)) {
      station.passages = {*std::move(passage)};
    } else {
      station.passages =
          with_old_counts(node, trace_, [&] { return node.is_exit() ? Passages(1) : pass(editor_, node, trace_); });
    }
    station.chosen = 0;
    station.culprits.clear();
  }

  std::set<std::size_t> choices_behind(const Station& station) const {
    std::set<std::size_t> choices;
    for (const Value* value : station.read()) {
      if (const auto found = latest_choices_.find(value); found != latest_choices_.end())
        choices.insert(found->second.begin(), found->second.end());
    }
    return choices;
  }

  void take(std::size_t at) {
    const Station& station = stations_[at];
    std::set<std::size_t> choices = choices_behind(station);
    if (station.passages.size() > 1) choices.insert(at);
    // A wrong choice shows within a few reshapes, and keeping all would take quadratic time.
    constexpr std::size_t remembered = 6;
    while (choices.size() > remembered) choices.erase(choices.begin());
    for (Value* value : station.defined()) {
      trace_.set_layout(*value, std::nullopt);
      trace_.set_counts_batch(*value, false);
      latest_choices_[value].assign(choices.begin(), choices.end());
    }
    for (const auto& [value, layout] : station.passages[station.chosen].layouts) trace_.set_layout(*value, layout);
    for (const Value* value : station.passages[station.chosen].counts) trace_.set_counts_batch(*value, true);
  }

  /// Moves the latest choice that can help on to its next passage, and gives its station.
  std::optional<std::size_t> next_choice(std::size_t blocked) {
    for (std::set<std::size_t> culprits = choices_behind(stations_[blocked]); !culprits.empty();) {
      const std::size_t at = culprits.extract(std::prev(culprits.end())).value();
      Station& station = stations_[at];
      station.culprits.merge(culprits);
      if (++station.chosen < station.passages.size()) return at;
      culprits = choices_behind(station);
      culprits.merge(station.culprits);
    }
    return std::nullopt;
  }

  const Editor& editor_;
  Trace& trace_;
  std::vector<Station> stations_;
  std::unordered_map<const Value*, std::vector<std::size_t>> latest_choices_;
};

}  // namespace

std::vector<Step> find_way(const Editor& editor, Trace& trace) { return Search(editor, trace).run(); }

void refuse(const Node& node, std::string_view reason) {
  fail(Status::model,
       "the batch cannot be changed: {}{} {}.\nCut that part off with --to, or export the model again with a dynamic "
       "batch.",
       place_of(node), node.name.empty() ? "" : fmt::format(" ({})", node.signature().name), reason);
}

}  // namespace suture::editing::batching

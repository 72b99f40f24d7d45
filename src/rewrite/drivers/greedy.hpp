#pragma once

#include <set>
#include <unordered_set>

#include "ir/model.hpp"
#include "rewrite/builder/builder.hpp"

namespace suture {

struct GreedyOptions {
  BuildContext context;
  /// Names of rules to leave out.
  std::set<std::string, std::less<>> skip;
  /// Nodes to leave as they are.
  std::unordered_set<const Node*> pinned;
  /// Called for each rewrite, while its root is still in the graph.
  std::function<void(const Rule&, const Node& root)> on_rewrite;
  /// Called when a replacement that a rule has built cannot be put in the graph.
  std::function<void(const Rule&, const Node& root, std::string_view reason)> on_refusal;
};

/// Applies `rules` to `graph` and the graphs in it until none fits, and counts each in `report` by its name. Nodes
/// that a rewrite leaves dead are removed. New nodes are of opset 24, so `legalize` must follow. The graph must be in
/// order, with types inferred. Throws an Error if a rule changes a type, or if the rules would never finish.
/// Gives the number of rewrites.
std::size_t rewrite_greedily(Graph& graph, const RuleSet& rules, const GreedyOptions& options, Report& report);

}  // namespace suture

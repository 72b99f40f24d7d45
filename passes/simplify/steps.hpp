#pragma once

#include <unordered_set>

#include "ir/graph.hpp"

// The steps of `simplify` that look at more than one place in a graph, and so are no rules. Each goes into subgraphs,
// leaves dead nodes behind, and returns the number of its changes.
namespace suture::simplification {

/// The nodes that a step must leave as they are.
using NodeSet = std::unordered_set<const Node*>;
/// The nodes of each attention that a runtime could fuse.
NodeSet fusable_attention(const Graph& graph);
/// Gives the Reshape nodes among `kept` a constant target where there is one. Runtimes accept that form too.
std::size_t fix_reshape_targets(Graph& graph, const NodeSet& kept);

/// Turns Constant nodes, and values whose contents inference knows, into initializers.
std::size_t gather_constants(Graph& graph, const NodeSet& kept = {});
/// Makes one initializer of those that are equal. Skips any of more than `max_bytes`.
std::size_t merge_weights(Graph& graph, std::uint64_t max_bytes);
/// Removes Identity nodes, and nodes that repeat an earlier one.
std::size_t merge_duplicates(Graph& graph, const NodeSet& kept = {});
/// Makes one value of those that hold the same sizes, and reads sizes from the tensor that has them first.
std::size_t share_sizes(Graph& graph, int opset, const NodeSet& kept);

/// What constant folding may still use up.
struct Budget {
  /// The bytes by which the weights may grow.
  std::int64_t growth = 0;
  /// The bytes of computed constants, which stay in memory until the model is written.
  std::int64_t memory = std::int64_t{1} << 29;
  /// Runs that fail, each of which may take as long as one that succeeds.
  int failures = 64;
};

/// Computes what depends on constants alone.
std::size_t fold_constants(Graph& graph, Budget& budget, const NodeSet& kept);
/// Whether the runtime that folds constants has a kernel for the node, and no defect in it.
bool is_evaluated_rightly(const Node& node);
/// Inlines the side of an If that is always taken, and drops the outputs that need no If.
std::size_t resolve_branches(Graph& graph);

/// Replaces `value`, and keeps what was known of its shape.
void substitute(Value& value, Value& replacement);
/// Replaces `value` by a new initializer.
void substitute(Value& value, Tensor tensor, std::string name);

}  // namespace suture::simplification

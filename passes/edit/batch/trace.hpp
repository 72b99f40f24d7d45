#pragma once

#include <functional>
#include <unordered_map>
#include <unordered_set>

#include "ir/clone.hpp"
#include "passes/edit/steps.hpp"
#include "rewrite/builder/val.hpp"

// A batch of 1 looks like any other 1, so the batch is not searched for in constants but followed from the inputs. Each
// value has two types: the one it had, and the one it has at a batch size that no model uses by chance. The axis in
// which they differ holds the batch.
namespace suture::editing::batching {

/// Where the samples lie in a tensor.
struct Layout {
  std::size_t axis = 0;
  /// How many neighbouring positions belong to one sample: `heads` in an axis of `batch*heads`, 1 in one of
  /// `seq*batch`.
  Dim run = 1;

  friend bool operator==(const Layout&, const Layout&) = default;
};

/// Changes the graph. It gets the batch size as a number, and builds just before its node.
using Rewrite = std::function<void(Val batch)>;

/// One way for the batch to pass a node.
struct Choice {
  /// The values that get a layout. The node's other results have no batch.
  std::vector<std::pair<Value*, Layout>> layouts;
  std::vector<Rewrite> rewrites;
  /// Whether it is right only if a computed value is the same for every sample, which only a run can check.
  bool needs_run = false;
  /// The results that are computed from the batch size.
  std::vector<Value*> counts;
};
using Choices = std::vector<Choice>;

/// Thrown where the batch cannot pass. The reason follows the node's name.
struct Blocked {
  std::string reason;
};

class Trace {
 public:
  static constexpr std::int64_t probe = 1009;

  /// Records the types as they are, at a batch size of `traced`.
  Trace(Graph& graph, std::int64_t traced, std::size_t input_axis);

  std::int64_t traced() const { return traced_; }
  /// The axis that holds the batch in the first input that has one.
  std::size_t input_axis() const { return input_axis_; }
  const Type& old_type(const Value& value) const;
  /// Throws Blocked if the rank is unknown.
  const Shape& old_shape(const Value& value) const;
  /// The old elements of a small integer tensor, if they are known.
  std::optional<Ints> old_ints(const Value* value) const;
  /// Null for a value without a batch, and for null.
  const Layout* layout(const Value* value) const;
  /// Whether it has elements that are computed from the batch size.
  bool counts_batch(const Value& value) const { return counts_.contains(&value); }
  void set_counts_batch(const Value& value, bool counts);

  /// Also sets the type of the value to that at the probe size.
  void set_layout(Value& value, std::optional<Layout> layout);
  /// The type that the value has with that layout, at that batch size.
  Type type_at(const Value& value, const Layout* layout, Dim batch) const;
  /// The layout in which the samples follow each other whole along `axis`, if the size allows that.
  std::optional<Layout> blocks(const Value& value, std::size_t axis) const;
  /// Its own layout, or else those that it could be given: first in an axis that was as long as the batch.
  std::vector<Layout> possible_layouts(const Value& value) const;

  /// Replaces an operand that has no batch by its first sample, repeated for each sample.
  Rewrite repeat(const Use& use, const Layout& layout) const;
  /// Makes `choice` provide the operand in that layout, by repeating it if it has no batch. False if it cannot.
  bool supply(Choice& choice, const Use& use, const Layout& wanted) const;

  /// For each value that counts the batch, the version that is computed from the old sizes. Filled as the graph
  /// changes.
  mutable ValueMap old_counts;

 private:
  std::int64_t traced_;
  std::size_t input_axis_;
  std::unordered_map<const Value*, Type> old_types_;
  std::unordered_map<const Value*, Layout> layouts_;
  std::unordered_set<const Value*> counts_;
};

/// `a / b`, if that is known to be whole.
std::optional<Dim> exact_quotient(Dim a, Dim b);
/// Counts a negative axis from the end.
std::size_t from_front(std::int64_t axis, std::size_t rank);
/// Of a tensor that holds `count` equal groups of samples along `axis`, each `run` positions at a time, one group.
Tensor group_of(const Tensor& tensor, std::size_t axis, std::int64_t run, std::int64_t count, std::int64_t index);

// Each returns the choices for a node, the most likely first, or throws Blocked.

/// For a node that only computes numbers from the batch size. Nothing if this node does not.
std::optional<Choice> through_count(Node& node, const Trace& trace);
/// Calls `find` while the node reads the old values of such numbers, and makes each choice keep it so.
Choices with_old_counts(Node& node, const Trace& trace, const std::function<Choices()>& find);
/// For any node without subgraphs.
Choices through_node(const Editor& editor, Node& node, const Trace& trace);
/// Reshape, Flatten, Squeeze and Unsqueeze of a value with a batch.
Choices through_reshape(Node& node, const Trace& trace);
/// The operators that are given sizes or positions along the batch axis. Nothing if this node is not.
std::optional<Choices> through_sized(Node& node, const Trace& trace);
std::optional<Choices> through_indexed(Node& node, const Trace& trace);
/// Into the subgraphs of an If, a Loop or a Scan, and out again.
Choices enter(Node& node, const Trace& trace);
Choices leave(Node& node, const Trace& trace);

}  // namespace suture::editing::batching

#pragma once

#include <functional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "ir/graph.hpp"

namespace suture {

/// Groups the values of a graph that may share storage, and knows which groups are written in place. A container is
/// in the group of its items.
class Aliases {
 public:
  using ValueTest = std::function<bool(const Value&)>;

  /// A value for which `is_mutable` is false, such as a number, shares storage with nothing.
  Aliases(const Graph& graph, ValueTest is_mutable);
  /// For the placeholder form, in which all but a `prim::Constant` may be mutable.
  explicit Aliases(const Graph& graph);

  /// Adds a node that was built after the analysis, with the nodes in it.
  void add(const Node& node);
  void unite(const Value* a, const Value* b);
  void mark_written(const Value* value);

  bool is_written(const Value& value) { return group_of(value).is_written; }
  /// Whether the caller can reach it through a graph input or output.
  bool is_visible(const Value& value) { return group_of(value).is_visible; }
  /// Whether the next call sees the same storage, as it does that of a constant.
  bool outlives_call(const Value& value) { return group_of(value).is_constant || is_visible(value); }

  /// Whose storage a result of some nodes has.
  struct Sources {
    /// Values from outside those nodes.
    std::vector<const Value*> shared;
    /// Values for which those nodes allocate storage.
    std::vector<const Value*> fresh;
    /// False if the result is a view for some arguments, and a copy for others.
    bool is_certain = true;
  };
  /// Follows `value` back through the values for which `is_inside` holds. A node for which `allocates` holds is taken
  /// to make new storage, whatever its schema says.
  Sources sources_of(const Value& value, const ValueTest& is_inside, bool (*allocates)(const Node&) = nullptr) const;

 private:
  struct Group {
    Group* parent = nullptr;
    bool is_written = false;
    bool is_visible = false;
    bool is_constant = false;
  };

  Group& group_of(const Value& value);
  void add_subgraphs(const Node& node);
  bool is_mutable(const Value* value) const { return value != nullptr && is_mutable_(*value); }

  ValueTest is_mutable_;
  std::unordered_map<const Value*, Group> groups_;
};

/// The inputs that the node itself writes to, or may.
std::vector<Value*> written_inputs(const Node& node);

/// The nodes that have an effect, or that read or produce a value which may be written in place, directly or through a
/// view. Such a value changes over time, so a rewrite that moves or drops one of these nodes could be wrong.
std::unordered_set<const Node*> nodes_touched_by_writes(const Graph& graph);

}  // namespace suture

#pragma once

#include <functional>

#include "torchscript/rewriting/method_graph.hpp"

namespace suture::script {

/// Groups the values of a method that may share storage, and knows which groups are written in place. A container is
/// in the group of its items.
class Storages {
 public:
  explicit Storages(const MethodGraph& method);

  /// Takes in a node that was built since, with the nodes in it.
  void add(const Node& node);
  void unite(const Value* a, const Value* b);

  bool is_written(const Value& value);
  /// Whether others can reach it: it is an argument, an attribute or a result.
  bool is_visible(const Value& value) { return group_of(value).is_visible; }
  /// Whether the next call sees the same storage, as that of a constant.
  bool is_lasting(const Value& value) { return group_of(value).is_lasting || is_visible(value); }

 private:
  struct Group {
    Group* parent = nullptr;
    bool is_written = false;
    bool is_visible = false;
    bool is_lasting = false;
  };

  Group& group_of(const Value& value);
  void add_blocks(const Node& node);

  const MethodGraph* method_;
  std::unordered_map<const Value*, Group> groups_;
};

/// The inputs that the node itself writes to, or may.
std::vector<Value*> written_inputs(const Node& node);

/// Whose storage a result of some nodes has.
struct Provenance {
  /// Values from outside those nodes.
  std::vector<const Value*> shared;
  /// Values for which they make new storage.
  std::vector<const Value*> fresh;
  /// False if it is a view for some arguments, and a copy for others.
  bool is_certain = true;
};

/// Follows `value` back through the values for which `is_inside` holds. A node for which `is_fresh` does makes new
/// storage, whatever its schema says.
Provenance provenance_of(const Value& value, const MethodGraph& method,
                         const std::function<bool(const Value&)>& is_inside, bool (*is_fresh)(const Node&) = nullptr);

}  // namespace suture::script

#pragma once

#include <map>
#include <unordered_set>

#include "ir/model.hpp"
#include "passes/lower/empty_state.hpp"
#include "passes/lower/heap.hpp"
#include "rewrite/builder/builder.hpp"

// Lowering runs the source graph as a program, from its first node to its last, and builds a new graph as it goes.
// Python values are worked out on the spot; tensors become ONNX nodes, typed as they are built.
namespace suture {
struct Target;
}

namespace suture::lowering {

using Objects = std::vector<Object*>;

/// Thrown when the program reaches a `raise`.
struct Raised {
  std::string message;
};

struct Reason {
  std::string text;
  /// Whether an argument has no known type, for which an earlier placeholder may be to blame.
  bool may_be_blocked = false;
};

/// Why each placeholder stays, by the origin that only it has.
using Reasons = std::map<std::shared_ptr<const Origin>, Reason>;

class Walk {
 public:
  Walk(const Model& source, Builder& builder) : source_(&source), builder_(&builder) {}

  Heap heap;
  Reasons reasons;
  /// What each node of the source was lowered as, for the report.
  std::unordered_map<const Node*, std::string> lowered;
  EmptyState empty_state;
  /// Called after each node that declares an attribute of the model.
  std::function<void(const Node&)> on_attribute;
  /// Whether the file was recorded in training mode, or does not say.
  bool may_be_training = false;
  /// Its vendor's operators stay as they are. May be null.
  const Target* target = nullptr;
  /// How many Loops are being built, one inside the other.
  int loop_depth = 0;
  std::int64_t unrolled_iterations = 0;

  const Model& source() const { return *source_; }
  Builder& builder() const { return *builder_; }

  void define(const Value& value, Object& object) { objects_[&value] = &object; }
  /// Null gives None.
  Object& object(const Value* value);
  /// Null if the value is null or not defined.
  Object* find(const Value* value) const;
  Objects objects(std::span<Value* const> values);

  /// Runs a nested graph with the given inputs, and gives its outputs.
  Objects run(const Graph& graph, const Objects& inputs);
  void run_nodes(const Graph& graph);
  Object& add_initializer(const Value& initializer);
  /// Adds a graph input. A complex one is stored as real, with a last axis of 2.
  std::pair<Value*, Val> add_input(const std::string& name, Type type);

  /// Records why a placeholder of the new graph stays.
  void blame(Node& placeholder, const Vals& arguments, std::string reason);
  /// A value of `type` that stands for what cannot be known. It is a failure only if an output depends on it.
  Val undecided(Type type, std::string reason);

 private:
  Objects run_node(const Node& node);
  /// Leaves the node as it is, as a placeholder.
  Objects keep_node(const Node& node, std::string reason);
  Node& copy_node(const Node& node, const std::function<Value&(Object&)>& value_for);
  Objects results_of(const Node& copy);
  void give_reason(Node& node, Reason reason);

  const Model* source_;
  Builder* builder_;
  std::unordered_map<const Value*, Object*> objects_;
  /// The first weight in each storage.
  std::unordered_map<std::int64_t, Object*> storages_;
};

// The parts of the walk. Each gives one object for each output of the node, or declines.

/// operators.cpp: a PyTorch or custom operator, through the rules.
Objects run_operator(Walk& walk, const Node& node);
/// containers.cpp: nothing if the node is not about constants, lists, tuples, dicts or instances.
std::optional<Objects> run_container_operator(Walk& walk, const Node& node);
/// containers.cpp: skips a write to an untracked container, and declines a read of an untracked object.
std::optional<Objects> run_on_untracked(Walk& walk, const Node& node);
Object& get_attribute(Object& instance, const std::string& name);
void set_attribute(Heap& heap, Object& instance, const std::string& name, Object& value);
/// branches.cpp
void note_dropped_check();
Objects run_if(Walk& walk, const Node& node);
/// loops.cpp
Objects run_loop(Walk& walk, const Node& node);

}  // namespace suture::lowering

#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "suture/graph/tensor.hpp"

// The parts of a model. An edit either is made whole or throws an Error and changes nothing. Nodes are always in order,
// and types follow the edits.
namespace suture::graph {

namespace detail {
class State;
}

class Graph;
class Node;

/// Refers to a part of a model, as a pointer does, and keeps the model alive. Once an edit or a pass has removed the
/// part, all but the members here throw StaleHandle.
class Handle {
 public:
  // There is no move, so that no handle is ever empty.
  Handle(const Handle&) = default;
  Handle& operator=(const Handle&) = default;
  ~Handle() = default;

  bool is_alive() const;
  std::size_t hash() const;
  friend bool operator==(const Handle&, const Handle&) = default;

 private:
  friend class detail::State;
  Handle(std::shared_ptr<detail::State> state, std::size_t id) : state_(std::move(state)), id_(id) {}

  std::shared_ptr<detail::State> state_;
  std::size_t id_;
};

/// An input of a graph, a weight, or a result of a node.
class Value : public Handle {
 public:
  std::string name() const;
  /// Renames the input or output of the model too, if it is one. The name must be free.
  void set_name(const std::string& name) const;

  Type type() const;
  /// Declares the type of an input, of an output, or of a result of a custom operator. The rest are inferred.
  void set_type(const Type& type) const;

  /// The elements of a weight, or of the result of a Constant.
  std::optional<Tensor> constant() const;
  /// Replaces the elements, or sets the default of an input.
  void set_constant(const Tensor& tensor) const;

  std::optional<Node> producer() const;
  /// The nodes that read it, in order, each once.
  std::vector<Node> users() const;
  Graph graph() const;
  bool is_input() const;
  bool is_output() const;

  /// Makes its users and the graph's outputs read `replacement`. Nodes that `replacement` is computed from keep reading
  /// this value, so this also inserts a node after it.
  void replace_uses_with(const Value& replacement) const;

 private:
  friend class detail::State;
  explicit Value(const Handle& handle) : Handle(handle) {}
};

/// In the body of a function, stands for the attribute of this name that each call has.
struct AttributeReference {
  std::string name;

  friend bool operator==(const AttributeReference&, const AttributeReference&) = default;
};

using Attribute = std::variant<std::int64_t, double, std::string, std::vector<std::int64_t>, std::vector<double>,
                               std::vector<std::string>, Tensor, AttributeReference>;
using Attributes = std::map<std::string, Attribute>;
/// An optional input that is left out is `std::nullopt`.
using Inputs = std::vector<std::optional<Value>>;

class Node : public Handle {
 public:
  /// What rules call the operator: `Conv`, `aten::add`, `com.example::Gate`.
  std::string op() const;
  /// `op` is named as in `Graph::add_node`. Inputs, outputs and attributes stay.
  void set_op(std::string_view op) const;
  std::string name() const;
  void set_name(const std::string& name) const;

  Inputs inputs() const;
  /// Refuses values that the node cannot see from its graph, and those that would make a cycle.
  void set_inputs(const Inputs& values) const;
  void set_input(std::size_t index, const std::optional<Value>& value) const;
  std::vector<Value> outputs() const;
  Value output(std::size_t index = 0) const;

  /// The names of the attributes that are set on the node.
  std::vector<std::string> attribute_names() const;
  /// The attribute's value, or else the operator's default.
  std::optional<Attribute> attribute(std::string_view name) const;
  /// Converts the value to the kind that a standard operator asks for. A dtype may be given by its name.
  void set_attribute(std::string_view name, const Attribute& value) const;
  void remove_attribute(std::string_view name) const;

  /// The branches or the body, by the names of their attributes.
  std::map<std::string, Graph> subgraphs() const;
  /// Adds an empty one, whose nodes may read the values of the graphs around it.
  Graph add_subgraph(const std::string& name) const;
  /// The body of the local function that it calls.
  std::optional<Graph> function() const;

  Graph graph() const;
  /// Nothing may read its results.
  void remove() const;

 private:
  friend class detail::State;
  explicit Node(const Handle& handle) : Handle(handle) {}
};

/// Where a pattern was found.
struct Occurrence {
  /// The roots first.
  std::vector<Node> nodes;
  /// The variables that stand for values of the graph.
  std::map<std::string, Value> values;
};

class Graph : public Handle {
 public:
  /// Each comes after those that it reads.
  std::vector<Node> nodes() const;
  /// The same, and after each node those of its subgraphs.
  std::vector<Node> walk() const;
  std::vector<Value> inputs() const;
  std::vector<Value> outputs() const;
  std::vector<Value> initializers() const;
  /// The node that holds it; nothing for a model's own graph and for the body of a function.
  std::optional<Node> owner() const;

  // By name, in subgraphs too. An unknown name throws an Error that suggests the nearest one.
  Value value(std::string_view name) const;
  Node node(std::string_view name) const;
  /// Finds a pattern, which is the part of a rule before `=>`, once at each root where it matches.
  std::vector<Occurrence> match(std::string_view pattern) const;

  Value add_input(const std::string& name, const Type& type) const;
  /// Turns a weight into an input, with the weight as its default.
  void add_input(const Value& weight) const;
  /// Nothing may read it, unless it has a default, which is then a weight. The calls of a function lose the argument.
  void remove_input(const Value& input) const;
  /// Without a name, one is made up.
  Value add_initializer(const Tensor& tensor, const std::string& name = "") const;
  /// `op` is a standard operator as the model's opset has it, `domain::Name`, or `::Name` for a custom operator without
  /// a domain. Without `output_count`, the node has the results that the operator must have.
  Node add_node(std::string_view op, const Inputs& inputs, const Attributes& attributes = {},
                std::optional<std::size_t> output_count = std::nullopt) const;
  /// Values that are outputs already keep their names as outputs.
  void set_outputs(const std::vector<Value>& values) const;

  /// Removes the nodes and weights that no output depends on, and returns how many nodes it removed.
  std::size_t cleanup() const;

 protected:
  friend class detail::State;
  explicit Graph(const Handle& handle) : Handle(handle) {}
};

}  // namespace suture::graph

#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "formats/pt2/schema.hpp"
#include "ir/placeholder.hpp"

namespace suture::pt2 {

using Values = std::vector<Value*>;

/// Transcribes one graph of the file, whose names are its own, to the end of `target`.
class Scope {
 public:
  Scope(const Json& graph, Graph& target, int depth = 0);

  /// Whether this graph is in a `torch.autocast` region, or is one that such a graph calls.
  bool is_autocast = false;

  Graph& target() const { return target_; }
  PlaceholderWriter writer() const { return PlaceholderWriter(target_.exit()); }

  /// Binds `value` to the name that the Argument holds, if it holds one.
  void bind(const Json& argument, Value& value);
  /// What an Argument stands for.
  Value& value(const Json& argument);
  /// The items of an Argument that is a list, or else its one value.
  Values items(const Json& argument);
  /// The TensorMeta of an Argument that is a tensor.
  const Json& tensor_meta(const Json& argument) const;

  /// Adds all nodes. The inputs must be bound.
  void add_nodes();
  /// Transcribes the graph that an Argument holds to the end of `into`, and gives its results.
  Values call(const Json& graph_argument, const Values& inputs, Graph& into) const;
  /// Names the outputs of the file's `node`. The items of a list among them take one of `values` each.
  void bind_flat_results(const Json& node, const Values& values);
  /// Adds the operator `name`, with one output for each of the file's `node` and an unpacking for each list.
  Node& add_operator(const Json& node, std::string_view name, std::string_view overload, Values inputs);

 private:
  Value& named(const Json& name) const;
  Value* leaf(std::string_view tag, const Json& content);
  void bind_result(std::string_view tag, const Json& content, Value& value);
  bool computes_in_integers(const Json& node) const;
  void add_autocasts(const Json& node, const Signature& signature, Values& inputs) const;
  void add_node(const Json& node);
  void add_torch_operator(const Json& node, std::string_view target);
  void add_python_operator(const Json& node, std::string_view target);

  const Json& graph_;
  Graph& target_;
  int depth_;
  std::unordered_map<std::string_view, Value*> values_;
};

/// TorchScript's name for a function on Python numbers, such as `_operator.truediv`.
std::string_view python_operator(std::string_view target);
/// `mylib::scale` and its overload, from `torch.ops.mylib.scale.default`.
std::pair<std::string, std::string_view> operator_named(std::string_view target);

/// Transcribes a node of `torch.ops.higher_order`.
void add_higher_order(Scope& scope, const Json& node, std::string_view name);
/// Transcribes an operator such as `onnx::Attention.opset23`, or `torch.onnx.ops.symbolic`, as the node that it names.
void add_onnx_operator(Scope& scope, const Json& node, std::string_view name, std::string_view overload);
void add_symbolic(Scope& scope, const Json& node);
/// Adds an If that gives one of two values.
Value& add_choice(Graph& graph, Value& condition, Value& if_true, Value& if_false);

}  // namespace suture::pt2

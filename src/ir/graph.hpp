#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ir/attribute.hpp"
#include "ir/ops/signature.hpp"

// The IR: SSA graphs with use lists. A value is known by its address; its name is only a label, which the writer
// makes unique. Graph outputs and the captures of a nested graph are ordinary uses.
namespace suture {

class Graph;
class Node;

using Properties = std::vector<std::pair<std::string, std::string>>;

/// What ONNX lets people attach to nearly anything.
struct Annotations {
  std::string doc;
  Properties metadata;
  /// Serialized fields of the ONNX message that nothing here interprets; written back as they came.
  std::string other_fields;
};

/// Where a node came from. Shared by all the nodes that one rewrite built.
struct Origin {
  /// The line of the user's PyTorch code, as `model.py:12`.
  std::string source;
  /// The rule that built it.
  std::string rule;
};

struct Use {
  /// For a graph output, the graph's `exit()`.
  Node* user;
  std::size_t index;
};

class Value {
 public:
  std::string name;
  Type type;
  std::shared_ptr<const Annotations> annotations;

  /// Null for a graph input or an initializer.
  Node* producer() const { return producer_; }
  /// Its place among the outputs of its producer.
  std::size_t index() const { return index_; }
  /// The graph that defines it.
  Graph& graph() const;
  /// In no particular order.
  const std::vector<Use>& uses() const { return uses_; }
  bool is_graph_input() const { return is_input_; }
  bool is_graph_output() const;

  /// Its tensor, if it is an initializer that no input overrides, or the result of a Constant node. Else null.
  const Tensor* constant() const;
  /// Its tensor, if it is an initializer, whether or not it is a graph input too. Else null.
  const Tensor* initializer() const { return initializer_.get(); }
  /// Only for a value without a producer. Sets the type too, unless it is a graph input.
  void set_initializer(Tensor tensor);

  void replace_uses_with(Value& replacement);

 private:
  friend class Node;
  friend class Graph;

  Node* producer_ = nullptr;
  Graph* graph_ = nullptr;
  std::vector<Use> uses_;
  std::unique_ptr<const Tensor> initializer_;
  std::uint32_t index_ = 0;
  bool is_input_ = false;
};

struct Subgraph {
  /// The attribute that holds it: `body`, `then_branch`.
  std::string name;
  std::unique_ptr<Graph> graph;
};

class Node {
 public:
  std::string name;
  std::vector<Attribute> attributes;
  std::shared_ptr<const Origin> origin;
  std::shared_ptr<const Annotations> annotations;

  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();

  const Signature& signature() const { return *signature_; }
  void set_signature(const Signature& signature) { signature_ = &signature; }
  /// By the name that rules use: `Conv`, `aten::add`.
  bool is(std::string_view op) const { return signature_->name == op; }
  /// Whether the ONNX standard defines its operator.
  bool is_standard() const { return signature_->family == Signature::Family::onnx; }

  /// Null stands for an absent input.
  std::span<Value* const> inputs() const { return inputs_; }
  /// Null if absent, or past the end.
  Value* input(std::size_t index) const { return index < inputs_.size() ? inputs_[index] : nullptr; }
  /// Grows the list of inputs if need be.
  void set_input(std::size_t index, Value* value);
  void set_inputs(std::vector<Value*> values);

  /// Never null. An optional output that the file leaves out is a value without a name or a use.
  std::span<Value* const> outputs() const { return outputs_; }
  Value& output(std::size_t index = 0) const { return *outputs_.at(index); }
  Value& add_output();
  /// It must have no uses.
  void remove_output(std::size_t index);

  /// The node's own attribute, or else the default from its signature, or else null.
  const AttributeValue* attribute(std::string_view attribute_name) const;
  /// As above; also null if it is no `T`.
  template <class T>
  const T* attribute(std::string_view attribute_name) const {
    return std::get_if<T>(attribute(attribute_name));
  }
  template <class T>
  T attribute_or(std::string_view attribute_name, T fallback) const {
    const T* found = attribute<T>(attribute_name);
    if (found == nullptr) return fallback;
    return *found;
  }
  void set_attribute(std::string_view attribute_name, AttributeValue value);
  void remove_attribute(std::string_view attribute_name);

  const std::vector<Subgraph>& subgraphs() const { return subgraphs_; }
  Graph* subgraph(std::string_view attribute_name) const;
  Graph& add_subgraph(std::string attribute_name, std::unique_ptr<Graph> graph);

  Graph& graph() const { return *graph_; }
  /// Null at the ends of the graph.
  Node* next() const;
  Node* previous() const { return previous_; }
  /// Both must be in one graph. Takes constant time.
  bool precedes(const Node& other) const { return order_ < other.order_; }
  /// An erased node stays readable as long as its graph lives, so that work lists may hold it.
  bool is_erased() const { return erased_; }
  bool is_exit() const;

 private:
  friend class Graph;
  friend class Value;
  Node(Graph& graph, const Signature& signature) : signature_(&signature), graph_(&graph) {}

  const Signature* signature_;
  Graph* graph_;
  Node* previous_ = nullptr;
  Node* next_ = nullptr;
  std::uint64_t order_ = 0;
  std::vector<Value*> inputs_;
  /// Where each input lists this node among its uses, so that a use is removed in constant time.
  std::vector<std::uint32_t> use_positions_;
  std::vector<Value*> outputs_;
  std::vector<Subgraph> subgraphs_;
  bool erased_ = false;
};

/// A named result of a graph. The name belongs to the slot, and stays when a rewrite puts another value in it.
struct OutputSlot {
  std::string name;
  /// What the file declared. The writer uses it only where the value's own type is unknown.
  Type declared;
  std::shared_ptr<const Annotations> annotations;
};

class Graph {
 public:
  std::string name;
  std::shared_ptr<const Annotations> annotations;

  /// `parent` is the graph whose values this one may capture.
  explicit Graph(Graph* parent = nullptr);
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph();

  Graph* parent() const { return parent_; }
  /// The node that holds this graph; null at the top, and until it is added to one.
  Node* owner() const { return owner_; }
  /// Whether `inner` is this graph or nested in it.
  bool encloses(const Graph& inner) const;

  const std::vector<Value*>& inputs() const { return inputs_; }
  Value& add_input(std::string input_name, Type type);
  /// Makes an input of a value that has no producer, at `position`.
  void insert_input(std::size_t position, Value& value);
  /// It must have no uses, or an initializer, which is then a constant.
  void remove_input(std::size_t index);

  /// Includes those that are inputs too.
  const std::vector<Value*>& initializers() const { return initializers_; }
  Value& add_initializer(std::string initializer_name, Tensor tensor);
  void remove_unused_initializers();
  /// A value that nothing defines: a sparse initializer, or a name that a damaged file reads but never writes.
  Value& add_undefined(std::string value_name);

  std::span<Value* const> outputs() const { return exit_->inputs(); }
  OutputSlot& output_slot(std::size_t index) { return slots_.at(index); }
  const OutputSlot& output_slot(std::size_t index) const { return slots_.at(index); }
  void add_output(Value& value, std::string output_name = "");
  void set_output(std::size_t index, Value& value) { exit_->set_input(index, &value); }
  void remove_output(std::size_t index);
  /// The user of the outputs. It follows every node, and is not one of them.
  Node& exit() const { return *exit_; }

  /// Iterates in order. Nodes may be added and erased meanwhile, the current one too.
  class Iterator {
   public:
    using value_type = Node;
    using difference_type = std::ptrdiff_t;
    explicit Iterator(Node* node = nullptr) : node_(node) {}
    Node& operator*() const { return *node_; }
    Iterator& operator++();
    Iterator operator++(int);
    bool operator==(const Iterator&) const = default;

   private:
    Node* node_;
  };
  Iterator begin() const { return Iterator(first_); }
  Iterator end() const { return Iterator(exit_.get()); }
  std::size_t node_count() const { return node_count_; }

  Node& append(const Signature& signature, std::vector<Value*> inputs, std::size_t output_count = 1);
  /// `position` may be `exit()`.
  Node& insert_before(Node& position, const Signature& signature, std::vector<Value*> inputs,
                      std::size_t output_count = 1);
  /// Moves `node`, from this graph or another, to just before `position`.
  void move_before(Node& position, Node& node);
  /// Moves the nodes and initializers of `inner` to just before `position`.
  void splice_before(Node& position, Graph& inner);
  /// Its outputs must have no uses.
  void erase(Node& node);

 private:
  friend class Node;
  friend class Value;
  void link_before(Node& position, Node& node);
  void unlink(Node& node);
  void make_room_after(Node* node);
  void drop_uses();

  Graph* parent_;
  Node* owner_ = nullptr;
  std::unique_ptr<Node> exit_;
  Node* first_;
  std::size_t node_count_ = 0;
  std::vector<Value*> inputs_;
  std::vector<Value*> initializers_;
  std::vector<OutputSlot> slots_;
  std::vector<std::unique_ptr<Value>> own_values_;
  std::vector<std::unique_ptr<Node>> erased_;
};

/// Visits every node in order, each before those nested in it. `visit` may add and erase nodes.
void walk(const Graph& graph, const std::function<void(Node&)>& visit);
/// Whether `holds` is true of a node of `graph`, or of one nested in it.
bool any_node(const Graph& graph, const std::function<bool(const Node&)>& holds);
/// Visits `graph` and every graph nested in it, the outer first.
void walk_graphs(Graph& graph, const std::function<void(Graph&)>& visit);
/// `node` itself if it is in `graph`, or the node of `graph` that it is nested in, or null.
Node* ancestor_in(const Graph& graph, Node& node);
/// The values that `node` reads: its inputs, and what its subgraphs capture from outside it. May hold repeats.
std::vector<Value*> operands(const Node& node);

}  // namespace suture

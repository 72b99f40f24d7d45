#include "torchscript/rewriting/method_graph.hpp"

#include <algorithm>
#include <array>

#include "formats/placeholders/unknown_writers.hpp"
#include "ir/placeholder.hpp"

namespace suture::script {
namespace {

using exchange::Literal;

/// They run code that the listing does not show.
constexpr auto hidden_calls =
    std::to_array<std::string_view>({"prim::CallFunction", "prim::CallMethod", "prim::Enter", "prim::Exit",
                                     "prim::PythonOp", "prim::awaitable", "prim::fork"});

Tensor number_of(const Literal& literal) {
  if (literal.kind == Literal::Kind::real) return Tensor::from_reals(DType::float64, {}, {literal.real});
  return Tensor::from_ints(literal.kind == Literal::Kind::boolean ? DType::boolean : DType::int64, {},
                           {literal.integer});
}

class Reader {
 public:
  Reader(const exchange::Method& method, MethodGraph& target) : method_(&method), target_(&target) {}

  void run() {
    Graph& graph = target_->graph;
    read(method_->body, graph);
    mark_unknown_writers(graph);
    // Rules see the contents of a list or a constant, which is right only if nothing changes them.
    Aliases aliases = target_->aliases();
    walk(graph, [&](Node& node) {
      if (node.is("prim::ListConstruct") && aliases.is_written(node.output()))
        node.set_signature(open_signature("prim::ChangingList"));
    });
    for (const auto& [value, number] : wrapped_numbers_) {
      if (aliases.is_written(*value)) continue;
      Value& constant = graph.add_initializer("", number);
      define(target_->numbers.at(value), constant);
      value->replace_uses_with(constant);
    }
  }

 private:
  void define(std::int64_t number, Value& value) {
    values_[number] = &value;
    target_->numbers[&value] = number;
    target_->types[&value] = method_->types.at(number);
  }

  void read(const exchange::Listing& block, Graph& graph) {
    for (const std::int64_t number : block.inputs) define(number, graph.add_input("", {}));
    for (const exchange::ListedNode& listed : block.nodes) {
      Node& node = listed.op == "prim::Constant" ? constant(listed, graph) : call(listed, graph);
      target_->positions[&node] = &listed - block.nodes.data();
      if (!listed.source.empty()) node.origin = std::make_shared<const Origin>(Origin{.source = listed.source});
      for (Value* output : node.outputs()) define(listed.outputs[output->index()], *output);
    }
    for (const std::int64_t number : block.outputs) graph.add_output(*values_.at(number));
  }

  Node& constant(const exchange::ListedNode& listed, Graph& graph) {
    PlaceholderWriter write(graph.exit());
    const Literal& literal = listed.literal;
    const std::string& type = method_->types.at(listed.outputs.at(0));
    const bool is_number = literal.kind >= Literal::Kind::boolean && literal.kind <= Literal::Kind::real;
    if (literal.kind == Literal::Kind::none && (type == "NoneType" || type.starts_with("Optional[")))
      return *write.none().producer();
    if (literal.kind == Literal::Kind::string && type == "str") return *write.string(literal.text).producer();
    if (is_number && type != "Tensor") return *write.numbers(number_of(literal)).producer();
    Node& node = write.node(opaque_constant, std::nullopt, {});
    if (is_number) wrapped_numbers_.emplace_back(&node.output(), number_of(literal));
    return node;
  }

  Node& call(const exchange::ListedNode& listed, Graph& graph) {
    PlaceholderWriter write(graph.exit());
    // As the bias of a layer that has none.
    if (listed.op == "prim::GetAttr" && method_->types.at(listed.outputs.at(0)) == "NoneType")
      return with_inputs(*write.none().producer(), listed);
    const auto overload = listed.has_schema ? std::optional<std::string_view>(listed.overload) : std::nullopt;
    Node& node = with_inputs(write.node(listed.op, overload, {}, listed.outputs.size()), listed);
    if (std::ranges::find(hidden_calls, listed.op) != hidden_calls.end()) node.set_attribute("writes", std::int64_t{1});
    for (const exchange::Listing& block : listed.blocks)
      read(block, node.add_subgraph("block", std::make_unique<Graph>(&graph)));
    return node;
  }

  Node& with_inputs(Node& node, const exchange::ListedNode& listed) const {
    for (const std::int64_t number : listed.inputs) node.set_input(node.inputs().size(), values_.at(number));
    return node;
  }

  const exchange::Method* method_;
  MethodGraph* target_;
  std::unordered_map<std::int64_t, Value*> values_;
  std::vector<std::pair<Value*, Tensor>> wrapped_numbers_;
};

}  // namespace

MethodGraph::MethodGraph(const exchange::Method& method, exchange::Calls how) : calls(how) {
  Reader(method, *this).run();
}

std::string_view MethodGraph::type_of(const Value& value) const {
  if (const auto known = types.find(&value); known != types.end()) return known->second;
  const Node* node = value.producer();
  if (node == nullptr) return "Tensor";
  if (node->is("prim::Constant")) return node->attributes.empty() ? "NoneType" : "number";
  if (node->is("prim::ListConstruct")) return "List";
  const std::vector<Parameter>& results = node->signature().outputs;
  if (value.index() >= results.size()) return "Tensor";
  const Parameter& result = results[value.index()];
  if (result.is_list) return "List";
  return result.kind == Parameter::Kind::tensor || result.kind == Parameter::Kind::any ? "Tensor" : "number";
}

bool MethodGraph::is_mutable(const Value& value) const {
  constexpr auto immutable =
      std::to_array<std::string_view>({"Device", "NoneType", "bool", "complex", "float", "int", "number", "str"});
  std::string_view type = type_of(value);
  if (is_optional(value)) type = type.substr(type.find('[') + 1, type.size() - type.find('[') - 2);
  return std::ranges::find(immutable, type) == immutable.end();
}

Aliases MethodGraph::aliases() const {
  Aliases found(graph, [this](const Value& value) { return is_mutable(value); });
  // A caller may pass one tensor twice, or pass a weight.
  for (const Value* input : graph.inputs()) found.unite(input, graph.inputs().front());
  if (calls == exchange::Calls::kept) {
    for (const Value* input : graph.inputs()) found.mark_written(input);
    for (const Value* output : graph.outputs()) found.mark_written(output);
  }
  return found;
}

}  // namespace suture::script

#include "inspect/diff/structure.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>

namespace suture::diffing {
namespace {

bool have_same_bytes(const Tensor& a, const Tensor& b) {
  if (a.dtype() == DType::string || a.byte_count() == 0 || a.is_tied_to(b)) return a == b;
  return a.dtype() == b.dtype() && a.shape() == b.shape() &&
         std::memcmp(a.data().get(), b.data().get(), a.byte_count()) == 0;
}

/// Formats an attribute's value so that different values never get the same text.
struct Spelling {
  Catalog* catalog;

  std::string operator()(const std::string& text) const { return fmt::format("{:?}", text); }
  std::string operator()(const Tensor& tensor) const { return fmt::format("#{}", catalog->content(tensor)); }
  std::string operator()(const AttributeReference& reference) const { return fmt::format("@{:?}", reference.name); }
  std::string operator()(const OpaqueAttribute& opaque) const { return fmt::format("!{:?}", opaque.bytes); }
  std::string operator()(const auto& other) const { return fmt::format("{}", other); }
};

class Flattening {
 public:
  Flattening(const Model& model, Catalog& catalog) : catalog_(&catalog) {
    const Graph& graph = *model.graph;
    for (const Value* input : graph.inputs()) {
      if (input->initializer() != nullptr) continue;
      result.inputs.push_back(add_captioned("input", {}, "input " + input->name));
      defined_[input] = {result.inputs.back(), 0};
    }
    add_nodes(graph, none);
    for (std::size_t index = 0; index < graph.outputs().size(); ++index) {
      const Value* output = graph.outputs()[index];
      result.outputs.push_back(add_captioned(
          "output", {operand_for(output)}, fmt::format("output {} = {}", graph.output_slot(index).name, output->name)));
    }
    for (const Function& function : model.functions) add_function(function);
  }

  Structure result;

 private:
  Id add(std::string label, std::vector<Operand> operands, const Node* node = nullptr) {
    const auto id = static_cast<Id>(result.vertices.size());
    for (const Operand& operand : operands) {
      label += operand.index == none ? '-' : '+';
      if (operand.vertex != none) result.vertices[operand.vertex].users.push_back(id);
    }
    result.vertices.push_back({catalog_->label(std::move(label)), std::move(operands), {}, node});
    return id;
  }

  Id add_captioned(std::string label, std::vector<Operand> operands, std::string caption) {
    const Id id = add(std::move(label), std::move(operands));
    result.captions[id] = std::move(caption);
    return id;
  }

  void add_weight(const Value& value, const Tensor& tensor) {
    defined_[&value] = {none, static_cast<Id>(result.weights.size())};
    result.weights.push_back({&value, &tensor, catalog_->content(tensor)});
  }

  Operand operand_for(const Value* value) {
    if (value == nullptr) return {};
    if (const auto known = defined_.find(value); known != defined_.end()) return known->second;
    // A sparse initializer, whose name and elements lie unread among the fields of its graph.
    const auto& annotations = value->graph().annotations;
    const std::string label =
        fmt::format("sparse {:?} {:?}", value->name, annotations ? annotations->other_fields : "");
    return defined_[value] = {add_captioned(label, {}, "sparse weight " + value->name), 0};
  }

  /// In any order, and without those that are at their defaults.
  std::string spell(const std::vector<Attribute>& attributes, const Signature* signature) const {
    std::vector<std::string> each;
    for (const auto& [name, value] : attributes) {
      const Parameter* parameter = signature != nullptr ? signature->attribute(name) : nullptr;
      if (parameter != nullptr && parameter->default_value == value) continue;
      each.push_back(fmt::format("{:?}={}:{}", name, value.index(), std::visit(Spelling{catalog_}, value)));
    }
    std::ranges::sort(each);
    return fmt::format("({})", fmt::join(each, ","));
  }

  /// Adds the graph's scope and its outputs to the operands of its owner, and their numbers to that one's label.
  void add_nested(const Graph& graph, const std::string& role, std::string& label, std::vector<Operand>& operands) {
    const std::string shape = fmt::format("{{{:?} {} {}}}", role, graph.inputs().size(), graph.outputs().size());
    const Id scope = add(shape, {});
    for (Id index = 0; index < graph.inputs().size(); ++index) defined_[graph.inputs()[index]] = {scope, index};
    add_nodes(graph, scope);
    label += shape;
    operands.push_back({scope, 0});
    for (const Value* output : graph.outputs()) operands.push_back(operand_for(output));
  }

  void add_nodes(const Graph& graph, Id scope) {
    for (const Value* weight : graph.initializers()) add_weight(*weight, *weight->initializer());
    for (const Node& node : graph) {
      if (node.is("Constant") && node.outputs().size() == 1 && node.output().constant() != nullptr) {
        add_weight(node.output(), *node.output().constant());
      } else {
        add_node(node, scope);
      }
    }
  }

  void add_node(const Node& node, Id scope) {
    std::vector<Operand> operands;
    for (const Value* input : node.inputs()) operands.push_back(operand_for(input));
    while (!operands.empty() && operands.back().index == none) operands.pop_back();
    std::span<Value* const> outputs = node.outputs();
    while (!outputs.empty() && outputs.back()->name.empty() && outputs.back()->uses().empty())
      outputs = outputs.first(outputs.size() - 1);
    std::string label = fmt::format("{:?} {}{}", node.signature().full_name(), outputs.size(),
                                    spell(node.attributes, &node.signature()));
    std::map<std::string, const Graph*> nested;
    for (const Subgraph& inner : node.subgraphs()) nested[inner.name] = inner.graph.get();
    for (const auto& [role, graph] : nested) add_nested(*graph, role, label, operands);
    if (scope != none) operands.push_back({scope, 0});
    const Id id = add(label + (scope != none ? " nested" : ""), std::move(operands), &node);
    for (const Value* output : outputs) defined_[output] = {id, static_cast<Id>(output->index())};
  }

  void add_function(const Function& function) {
    const std::string name = fmt::format("function {}::{}{}{}", function.domain, function.name,
                                         function.overload.empty() ? "" : ".", function.overload);
    std::string label = spell(function.default_attributes, nullptr);
    std::vector<Operand> operands;
    add_nested(*function.body, name, label, operands);
    add_captioned(std::move(label), std::move(operands), name);
  }

  Catalog* catalog_;
  std::unordered_map<const Value*, Operand> defined_;
};

}  // namespace

Id Catalog::content(const Tensor& tensor) {
  const std::hash<std::string_view> hash;
  std::size_t key = hash(fmt::format("{}{}", tensor.dtype(), tensor.shape()));
  if (tensor.dtype() == DType::string) {
    key ^= hash(fmt::format("{}", tensor.strings()));
  } else {
    key ^= hash({tensor.data().get(), tensor.byte_count()});
  }
  for (auto [each, end] = contents_.equal_range(key); each != end; ++each) {
    if (have_same_bytes(each->second.first, tensor)) return each->second.second;
  }
  return contents_.emplace(key, std::pair(tensor, static_cast<Id>(contents_.size())))->second.second;
}

Structure structure_of(const Model& model, Catalog& catalog) { return Flattening(model, catalog).result; }

}  // namespace suture::diffing

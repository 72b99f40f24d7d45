#include "ir/clone.hpp"

namespace suture {
namespace {

std::vector<Value*> mapped(std::span<Value* const> values, const ValueMap& map) {
  std::vector<Value*> copies;
  for (Value* value : values) {
    const auto found = map.find(value);
    copies.push_back(found == map.end() ? value : found->second);
  }
  return copies;
}

void describe_as(const Value& original, Value& copy, ValueMap& map) {
  copy.name = original.name;
  copy.type = original.type;
  copy.annotations = original.annotations;
  map[&original] = &copy;
}

}  // namespace

Node& clone_before(Node& position, const Node& node, ValueMap& map) {
  Graph& graph = position.graph();
  Node& copy = graph.insert_before(position, node.signature(), mapped(node.inputs(), map), 0);
  copy.name = node.name;
  copy.attributes = node.attributes;
  copy.origin = node.origin;
  copy.annotations = node.annotations;
  for (const Subgraph& inner : node.subgraphs()) copy.add_subgraph(inner.name, clone(*inner.graph, &graph, map));
  for (const Value* output : node.outputs()) describe_as(*output, copy.add_output(), map);
  return copy;
}

std::vector<Value*> clone_body_before(Node& position, const Graph& source, ValueMap& map) {
  Graph& graph = position.graph();
  for (const Value* value : source.initializers()) {
    if (!value->is_graph_input()) describe_as(*value, graph.add_initializer("", *value->initializer()), map);
  }
  const auto copy_undefined = [&](const Node& user) {
    for (const Value* input : operands(user)) {
      const bool is_undefined = &input->graph() == &source && input->producer() == nullptr && !map.contains(input);
      if (is_undefined) describe_as(*input, graph.add_undefined(""), map);
    }
  };
  for (const Node& node : source) {
    copy_undefined(node);
    clone_before(position, node, map);
  }
  copy_undefined(source.exit());
  return mapped(source.outputs(), map);
}

std::unique_ptr<Graph> clone(const Graph& source, Graph* parent, ValueMap& map) {
  auto copy = std::make_unique<Graph>(parent);
  copy->name = source.name;
  copy->annotations = source.annotations;
  for (const Value* input : source.inputs()) {
    Value& added = copy->add_input("", {});
    describe_as(*input, added, map);
    if (input->initializer() != nullptr) added.set_initializer(*input->initializer());
  }
  const std::vector<Value*> outputs = clone_body_before(copy->exit(), source, map);
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    copy->add_output(*outputs[index]);
    copy->output_slot(index) = source.output_slot(index);
  }
  return copy;
}

Function clone(const Function& source) {
  ValueMap map;
  const auto& [domain, name, overload, required, defaults, opsets, body, annotations] = source;
  return {domain, name, overload, required, defaults, opsets, clone(*body, nullptr, map), annotations};
}

Model clone(const Model& source) {
  ValueMap map;
  Model copy{clone(*source.graph, nullptr, map),
             {},
             source.opsets,
             source.ir_version,
             source.producer_name,
             source.producer_version,
             source.annotations,
             source.has_external_data,
             source.sources};
  for (const Function& function : source.functions) copy.functions.push_back(clone(function));
  return copy;
}

}  // namespace suture

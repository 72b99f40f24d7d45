#include "formats/placeholders/outputs.hpp"

#include <fmt/format.h>

namespace suture {
namespace {

void add_flattened(Graph& graph, Value& value, OutputSlot slot) {
  const Node* producer = value.producer();
  if (producer != nullptr && producer->is("prim::Constant") && producer->attributes.empty()) return;
  if (producer == nullptr || !producer->is("prim::TupleConstruct")) {
    graph.add_output(value);
    graph.output_slot(graph.outputs().size() - 1) = std::move(slot);
    return;
  }
  for (std::size_t index = 0; index < producer->inputs().size(); ++index) {
    if (producer->input(index) == nullptr) continue;
    add_flattened(graph, *producer->input(index),
                  {producer->inputs().size() == 1 ? slot.name : fmt::format("{}_{}", slot.name, index)});
  }
}

}  // namespace

void flatten_outputs(Graph& graph) {
  std::vector<std::pair<Value*, OutputSlot>> outputs;
  for (Value* value : graph.outputs()) outputs.emplace_back(value, graph.output_slot(outputs.size()));
  while (!graph.outputs().empty()) graph.remove_output(graph.outputs().size() - 1);
  for (auto& [value, slot] : outputs) {
    if (slot.name.empty())
      slot.name = outputs.size() == 1 ? "output" : fmt::format("output_{}", graph.outputs().size());
    add_flattened(graph, *value, std::move(slot));
  }
}

}  // namespace suture

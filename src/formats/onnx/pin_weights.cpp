#include "formats/onnx/pin_weights.hpp"

#include <onnx/onnx_pb.h>

#include <memory>
#include <string>
#include <unordered_set>

namespace suture {
namespace {

using Names = std::unordered_set<std::string>;

void add_mentioned(const onnx::GraphProto& graph, Names& names) {
  for (const auto& node : graph.node()) {
    names.insert(node.input().begin(), node.input().end());
    for (const auto& attribute : node.attribute()) add_mentioned(attribute.g(), names);
  }
  for (const auto& output : graph.output()) names.insert(output.name());
  for (const auto& annotation : graph.quantization_annotation()) {
    names.insert(annotation.tensor_name());
    for (const auto& entry : annotation.quant_parameter_tensor_names()) names.insert(entry.value());
  }
}

Names mentioned_in_carried_fields(Model& model) {
  Names names;
  onnx::ModelProto header;
  if (!header.ParseFromString(model.annotations.other_fields)) return names;
  for (const auto& training : header.training_info()) {
    add_mentioned(training.initialization(), names);
    add_mentioned(training.algorithm(), names);
    for (const auto& binding : training.initialization_binding()) names.insert(binding.key());
    for (const auto& binding : training.update_binding()) names.insert(binding.key());
  }
  walk_graphs(*model.graph, [&](const Graph& graph) {
    onnx::GraphProto carried;
    if (graph.annotations && carried.ParseFromString(graph.annotations->other_fields)) add_mentioned(carried, names);
  });
  return names;
}

}  // namespace

void pin_named_weights(Model& model) {
  const Names names = mentioned_in_carried_fields(model);
  if (names.empty()) return;
  walk_graphs(*model.graph, [&](const Graph& graph) {
    for (Value* weight : graph.initializers()) {
      if (weight->is_graph_input() || !names.contains(weight->name)) continue;
      onnx::TensorProto carried;
      carried.set_name(weight->name);
      Annotations annotations = weight->annotations ? *weight->annotations : Annotations{};
      annotations.other_fields = carried.SerializeAsString();
      weight->annotations = std::make_shared<const Annotations>(std::move(annotations));
      weight->type.contents.reset();
    }
  });
}

}  // namespace suture

#include <algorithm>

#include "diagnostics/example_recorder.hpp"
#include "ir/bodies.hpp"
#include "passes/repair/repair.hpp"

namespace suture {
namespace {

bool is_zero_fill(const Node& node) {
  if (!node.is("ConstantOfShape") && !node.is("Constant")) return false;
  const auto* value = node.attribute<Tensor>("value");
  return value != nullptr && value->has_numbers() && value->bytes().find_first_not_of('\0') == std::string::npos;
}

/// PyTorch's TorchScript exporter writes `x.index_put(i, v, accumulate=True)` as `x + ScatterND(zeros, i, v)`, in which
/// a repeated index keeps just one of its values. People write that too, and mean it; but their zeros are made before
/// the exporter prepares the indices and values, while its own three nodes come in a row.
bool is_accumulating_index_put(const Node& scatter) {
  if (!scatter.is("ScatterND") || scatter.attribute_or<std::string>("reduction", "none") != "none") return false;
  const Node* zeros = scatter.previous();
  const Node* sum = scatter.next();
  if (zeros == nullptr || sum == nullptr || zeros->outputs().empty() || scatter.outputs().empty()) return false;
  return scatter.input(0) == &zeros->output() && zeros->output().uses().size() == 1 && sum->is("Add") &&
         sum->input(1) == &scatter.output() && scatter.output().uses().size() == 1 && is_zero_fill(*zeros);
}

void sum_repeated_indices(Node& scatter, FaultLog& log) {
  constexpr int opset_with_reduction = 16;
  if (!log.repair(fault::index_put_accumulate, place_of(scatter),
                  "of the values for a repeated index, only one is added")) {
    return;
  }
  const RecordedExample example(log.examples(), fault::index_put_accumulate.name, scatter);
  scatter.set_signature(
      *onnx_signature("ScatterND", std::max(scatter.signature().since_version, opset_with_reduction)));
  scatter.set_attribute("reduction", "add");
  scatter.origin = std::make_shared<const Origin>(Origin{"", std::string(fault::index_put_accumulate.name)});
  log.report().note("Assumed that zeros, scattered into and added, stand for index_put with accumulate=True.");
}

/// MXNet writes `spatial=0`, which asks for statistics per position, but gives them per channel.
bool has_false_spatial(const Node& node) {
  if (!node.is("BatchNormalization") || node.attribute_or<std::int64_t>("spatial", 1) != 0) return false;
  const Value* scale = node.input(1);
  if (scale == nullptr) return false;
  const auto shape = scale->constant() != nullptr ? scale->constant()->type().shape : scale->type.shape;
  return shape && shape->size() == 1;
}

}  // namespace

void repair_exporter_faults(Model& model, FaultLog& log) {
  const bool is_from_pytorch = model.producer_name == "pytorch";
  for (const Graph* body : bodies_of(model)) {
    walk(*body, [&](Node& node) {
      if (is_from_pytorch && is_accumulating_index_put(node)) sum_repeated_indices(node, log);
      if (!has_false_spatial(node)) return;
      log.repair(fault::batch_norm_spatial, place_of(node), "it has spatial=0, but statistics per channel");
      const RecordedExample example(log.examples(), fault::batch_norm_spatial.name, node);
      node.remove_attribute("spatial");
    });
  }
}

}  // namespace suture

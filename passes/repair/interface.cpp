#include <algorithm>

#include "passes/repair/repair.hpp"
#include "pipeline/stage.hpp"

namespace suture {
namespace {

bool lacks_dtype(const Type& type) {
  return type.kind == Type::Kind::unknown || (type.is_tensor() && type.dtype == DType::undefined);
}
bool lacks_rank(const Type& type) { return type.is_tensor() && !type.shape; }

constexpr std::string_view unranked =
    "its rank is neither declared nor to be inferred. ONNX's checker asks for one, though ONNX Runtime does not. "
    "Declare it, or pass --skip unknown_rank.";

void examine_input(const Value& input, FaultLog& log) {
  const bool is_opaque = input.annotations && !input.annotations->other_fields.empty();
  if (lacks_dtype(input.type) && !is_opaque) {
    log.refuse(fault::input_type, "input " + input.name, "it has no dtype. Declare one, or export the model again.");
  } else if (lacks_rank(input.type)) {
    log.refuse(fault::unknown_rank, "input " + input.name, std::string(unranked));
  }
}

void examine_output(const OutputSlot& slot, const Type& actual, FaultLog& log) {
  const std::string place = "output " + slot.name;
  if (!lacks_dtype(slot.declared) && !lacks_rank(slot.declared)) return;
  if (lacks_dtype(slot.declared) && lacks_dtype(actual)) {
    log.refuse(fault::output_type, place, "its dtype is neither declared nor to be inferred. Declare it.");
  } else if (!slot.declared.shape && (lacks_rank(actual) || actual.kind == Type::Kind::unknown)) {
    log.refuse(fault::unknown_rank, place, std::string(unranked));
  } else {
    log.mend(fault::output_type, place, lacks_dtype(slot.declared) ? "it has no dtype" : "it has no shape");
  }
}

void keep_declared_sizes(const Type& declared, Type& actual) {
  if (!declared.shape || !actual.shape || declared.shape->size() != actual.shape->size()) return;
  for (std::size_t axis = 0; axis < actual.shape->size(); ++axis) {
    if (Dim& size = (*actual.shape)[axis]; !size.is_named()) size = (*declared.shape)[axis];
  }
}

}  // namespace

void repair_interface(Model& model, FaultLog& log) {
  const Stage stage("repair", log.report());
  const Graph& graph = *model.graph;
  for (const Value* input : graph.inputs()) examine_input(*input, log);
  // Where inference cannot tell a size, the model's word stands, unless it has been caught out elsewhere.
  const bool is_trusted = !log.has_met(fault::stale_value_info) && !log.has_met(fault::output_type);
  for (std::size_t index = 0; index < graph.outputs().size(); ++index) {
    Value& output = *graph.outputs()[index];
    examine_output(graph.output_slot(index), output.type, log);
    if (is_trusted && output.producer() != nullptr) keep_declared_sizes(graph.output_slot(index).declared, output.type);
  }
}

}  // namespace suture

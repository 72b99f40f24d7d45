#include "ir/placeholder.hpp"
#include "pipeline/pass.hpp"

namespace suture {
namespace {

void keep_declared_sizes(const Type& declared, Type& actual) {
  if (!declared.shape || !actual.shape || declared.shape->size() != actual.shape->size()) return;
  for (std::size_t axis = 0; axis < actual.shape->size(); ++axis) {
    if (Dim& size = (*actual.shape)[axis]; !size.is_named()) size = (*declared.shape)[axis];
  }
}

void declare_outputs(Model& model, Context& context) {
  FaultLog& log = context.log;
  const Graph& graph = *model.graph;
  // Where inference cannot find a size, the declared one is kept, unless other declarations have proved wrong.
  const bool is_trusted = !log.has_found(fault::stale_value_info) && !log.has_found(fault::output_type);
  for (std::size_t index = 0; Value* output : graph.outputs()) {
    const auto& [name, declared, annotations] = graph.output_slot(index++);
    if (lacks_dtype(declared) && !lacks_dtype(output->type)) {
      log.repair(fault::output_type, "output " + name, "it has no dtype");
    } else if (declared.is_tensor() && !declared.shape && output->type.shape) {
      log.repair(fault::output_type, "output " + name, "it has no shape");
    }
    if (is_trusted && output->producer() != nullptr) keep_declared_sizes(declared, output->type);
  }
}

const RegisterPass pass{{
    .name = "declare_outputs",
    .guarantee = "each output is declared with the dtype and shape that it is computed with",
    .run = declare_outputs,
    .applies = [](const Model& model, const Context&) { return !has_placeholders(model); },
    .changes_graph = false,
}};

}  // namespace
}  // namespace suture

#include "formats/onnx/write.hpp"

#include "ir/bodies.hpp"
#include "pipeline/files.hpp"
#include "pipeline/pass.hpp"
#include "pipeline/record.hpp"

namespace suture {
namespace {

void write(Model& model, Context& context) {
  const std::uint64_t bytes = write_onnx(model, *context.settings.destination);
  if (context.simplify_report != nullptr) context.simplify_report->after = {count_nodes(model), bytes};
  describe_interface(model, context.report);
  if (context.record != nullptr) context.record->result = overview_of(model, *context.settings.destination);
}

const RegisterPass pass{{
    .name = "write",
    .guarantee = "the whole model is in the output file, or that file is as it was",
    .run = write,
    .applies = [](const Model&, const Context& context) { return context.settings.destination.has_value(); },
    .changes_graph = false,
}};

}  // namespace
}  // namespace suture

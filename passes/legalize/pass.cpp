#include "pipeline/pass.hpp"
#include "analysis/validate/validate.hpp"
#include "passes/legalize/legalize.hpp"

namespace suture {
namespace {

/// For a file that imports no opset of the default domain.
constexpr int default_opset = 20;

void convert(Model& model, Context& context) {
  const int own = model.opsets.contains("") ? model.opset() : default_opset;
  const std::vector<Diagnostic> missing = find_missing_kernels(model, context.target);
  if (context.settings.opset != 0) {
    legalize(model, context.settings.opset, context);
  } else {
    legalize_at_least(model, own, context);
  }
  if (model.opset() != own) model.ir_version = 0;
  // `validate` reports those that remain.
  for (const Diagnostic& each : missing) {
    if (each.node->is_erased() || !context.target.missing_kernel(*each.node))
      context.log.record(*each.code, each.place, each.text, true);
  }
}

void run(Model& model, Context& context) {
  if (context.settings.goal != Settings::Goal::check) return convert(model, context);
  context.log.refuse_on_error(fault::opset_mismatch, [&] { convert(model, context); });
}

const RegisterPass pass{{
    .name = "legalize",
    .guarantee = "every node is of one opset, in a form that the target runs",
    .run = run,
}};

}  // namespace
}  // namespace suture

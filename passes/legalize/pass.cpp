#include "pipeline/pass.hpp"
#include "analysis/validate/validate.hpp"
#include "passes/legalize/legalize.hpp"
#include "passes/legalize/retarget.hpp"
#include "support/fail.hpp"

namespace suture {
namespace {

/// What there is to know before the model changes.
std::vector<Diagnostic> examine(const Model& model, Context& context) {
  const Target& target = context.target;
  if (!target.is_named) return find_missing_kernels(model, target);
  if (const int asked = context.settings.opset; asked != 0 && (asked < target.min_opset || asked > target.max_opset)) {
    fail(Status::usage, "--opset {}: {} takes opsets {} to {}. Leave it out, and the target chooses.", asked,
         target.name, target.min_opset, target.max_opset);
  }
  if (context.settings.goal == Settings::Goal::check) list_blockers_of_file(model, context);
  return {};
}

void convert(Model& model, Context& context) {
  const int own = model.opsets.contains("") ? model.opset() : default_opset;
  const std::vector<Diagnostic> missing = examine(model, context);
  if (context.settings.opset != 0) {
    legalize(model, context.settings.opset, context);
  } else {
    legalize_at_least(model, opset_for(context.target, own), context);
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

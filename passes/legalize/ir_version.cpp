// `fix --ir-version`, and the IR version of a target. Local functions are the one feature that can be removed to suit
// an older version.

#include "formats/onnx/ir_version.hpp"

#include "analysis/shapes/infer.hpp"
#include "ir/inline_functions.hpp"
#include "pipeline/pass.hpp"
#include "support/fail.hpp"

namespace suture {
namespace {

void inline_all(Model& model, Context& context) {
  inline_functions_holding(model, [](const Node&) { return true; }, context.report);
  infer_model(model, {InferOptions::Existing::refine});
}

void keep_to_target(Model& model, const Target& target) {
  if (const IrNeed need = lowest_ir_version(model); need.version > target.ir_version) {
    fail(Status::model, "{} stops at IR version {}, which has no {}. Remove that from the model.", target.name,
         target.ir_version, need.feature);
  }
  const std::int64_t own = model.ir_version != 0 ? model.ir_version : ir_version_of_opset(model.opset());
  if (own > target.ir_version) model.ir_version = target.ir_version;
}

/// 0 if neither the user nor a named target has set one.
int highest_version(const Context& context) {
  if (context.settings.ir_version != 0) return context.settings.ir_version;
  return context.target.is_named ? context.target.ir_version : 0;
}

void set_ir_version(Model& model, Context& context) {
  const int version = context.settings.ir_version;
  if (version == 0) return keep_to_target(model, context.target);
  if (const IrNeed need = lowest_ir_version(model); need.version > version) {
    fail(Status::model, "IR version {} has no {}. The lowest that works is --ir-version {}.", version, need.feature,
         need.version);
  }
  model.ir_version = version;
  if (const int opset = model.opsets.at(""); ir_version_of_opset(opset) > version) {
    context.report.note(fmt::format("A runtime that stops at IR version {} may not know opset {}; --opset lowers that.",
                                    version, opset));
  }
}

const RegisterPass inlining{{
    .name = "inline",
    .guarantee = "the model has no local functions, which the target or the IR version asked for lacks",
    .run = inline_all,
    .applies =
        [](const Model& model, const Context& context) {
          if (!context.target.local_functions && !model.functions.empty()) return true;
          return highest_version(context) != 0 && lowest_ir_version(model).version > highest_version(context);
        },
}};

const RegisterPass setting{{
    .name = "ir_version",
    .guarantee = "the model has the IR version asked for, and nothing that this version lacks",
    .run = set_ir_version,
    .applies = [](const Model&, const Context& context) { return highest_version(context) != 0; },
    .changes_graph = false,
}};

}  // namespace
}  // namespace suture

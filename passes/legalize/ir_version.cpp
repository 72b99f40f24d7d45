// `fix --ir-version`. Local functions are the one feature that can be removed to suit an older version.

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

void set_ir_version(Model& model, Context& context) {
  const int version = context.settings.ir_version;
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
    .guarantee = "the model has no local functions, which the IR version asked for lacks",
    .run = inline_all,
    .applies =
        [](const Model& model, const Context& context) {
          return context.settings.ir_version != 0 && lowest_ir_version(model).version > context.settings.ir_version;
        },
}};

const RegisterPass setting{{
    .name = "ir_version",
    .guarantee = "the model has the IR version asked for, and nothing that this version lacks",
    .run = set_ir_version,
    .applies = [](const Model&, const Context& context) { return context.settings.ir_version != 0; },
    .changes_graph = false,
}};

}  // namespace
}  // namespace suture

// The repairs before lowering, and those of the types that lowering reveals.

#include "pipeline/pass.hpp"
#include "analysis/validate/validate.hpp"
#include "ir/inline_functions.hpp"
#include "ir/placeholder.hpp"
#include "passes/repair/dead_branches.hpp"
#include "passes/repair/repair.hpp"

namespace suture {
namespace {

/// Later passes cannot work on nodes with these faults, so they are refused now and not by `validate`.
void refuse(const std::vector<Diagnostic>& remaining, FaultLog& log) {
  for (const Diagnostic& each : remaining) {
    if (!each.is_conditional()) log.refuse(*each.code, each.place, each.message());
  }
}

void repair_and_check_types(Model& model, InferOptions::Existing existing, FaultLog& log) {
  std::vector<Contradiction> contradictions = repair_types(model, existing, log);
  if (remove_dead_branches(model, log)) contradictions = repair_types(model, existing, log);
  refuse(find_unrunnable_nodes(model, contradictions), log);
}

void repair(Model& model, Context& context) {
  FaultLog& log = context.log;
  repair_exporter_faults(model, log);
  repair_structure(model, log);
  repair_versions(model, log);
  refuse(find_malformed_nodes(model), log);
  inline_functions_to_lower(model, context.report);
  // In a PyTorch program, values may be Python numbers and lists, so only lowering can judge the types.
  if (has_pytorch_operators(model)) {
    infer_model(model);
    return;
  }
  repair_baked_batch(model, context.assumes("independent_samples"), log);
  repair_and_check_types(model, InferOptions::Existing::distrust, log);
  note_baked_sizes(model, context.report);
}

void repair_lowered(Model& model, Context& context) {
  // What a file declares of a placeholder's result is a guess, and no fault of the file.
  walk_graphs(*model.graph, [](Graph& graph) {
    for (std::size_t index = 0; index < graph.outputs().size(); ++index) {
      const Type& actual = graph.outputs()[index]->type;
      Type& declared = graph.output_slot(index).declared;
      if (actual.kind != Type::Kind::unknown && (!declared.is_ranked() || graph.owner() != nullptr)) declared = actual;
    }
  });
  repair_and_check_types(model, InferOptions::Existing::refine, context.log);
}

const RegisterPass before_lowering{{
    .name = "repair",
    .guarantee = "every standard node matches a version of its operator, and the types are inferred and agree",
    .run = repair,
    .runs_after_faults = true,
}};

const RegisterPass after_lowering{{
    .name = "repair_lowered",
    .guarantee = "the types that were hidden behind placeholders agree too",
    .run = repair_lowered,
    .applies = [](const Model&, const Context& context) { return context.has_run("lower"); },
}};

}  // namespace
}  // namespace suture

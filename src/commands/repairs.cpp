#include "commands/repairs.hpp"

#include "analysis/shapes/infer.hpp"
#include "commands/stages.hpp"
#include "inspect/report/record.hpp"
#include "passes/legalize/kernels.hpp"
#include "passes/legalize/retarget.hpp"
#include "passes/repair/inline_functions.hpp"
#include "passes/repair/repair.hpp"
#include "support/fail.hpp"

namespace suture {
namespace {

constexpr int default_opset = 20;

/// The nodes of the file that ONNX Runtime cannot run.
std::vector<std::pair<const Node*, Fault>> find_missing_kernels(const Model& model, int opset) {
  std::vector<std::pair<const Node*, Fault>> found;
  walk(*model.graph, [&](const Node& node) {
    const std::optional<std::string> what =
        node.origin && !node.origin->rule.empty() ? std::nullopt : missing_kernel(node);
    const Signature& signature = node.signature();
    if (!what || signature.deprecated || &signature != onnx_signature(signature.op_type, opset)) return;
    found.emplace_back(&node, Fault{.place = place_of(node), .message = "ONNX Runtime has no CPU kernel for " + *what});
  });
  return found;
}

}  // namespace

Model read_for_repair(const std::string& source, const ReadOptions& options, FaultLog& log) {
  if (options.assumed_opset < 0 || options.assumed_opset > newest_opset()) {
    fail(Status::usage, "--assume-opset {}: choose one from 1 to {}", options.assumed_opset, newest_opset());
  }
  require_onnx(source);
  const Stage stage("read", log.report());
  Model model = transcribe_onnx(source, log, options);
  record_source(model, source);
  return model;
}

void repair_unlowered(Model& model, FaultLog& log) {
  const Stage stage("repair", log.report());
  repair_exporter_faults(model, log);
  repair_structure(model, log);
  repair_versions(model, log);
  prepare_for_lowering(model, log.report());
  // Values may then be Python numbers and lists, and a branch may never be taken, so only lowering can judge the types.
  if (has_pytorch_operators(model)) {
    infer_model(model);
  } else {
    repair_baked_batch(model, log);
    repair_types(model, InferOptions::Existing::distrust, log);
  }
}

void repair_lowered(Model& model, FaultLog& log) {
  const Stage stage("repair", log.report());
  // What a file declares of a placeholder's result is a guess, and no fault of its own.
  walk_graphs(*model.graph, [](Graph& graph) {
    for (std::size_t index = 0; index < graph.outputs().size(); ++index) {
      const Type& actual = graph.outputs()[index]->type;
      Type& declared = graph.output_slot(index).declared;
      if (actual.kind != Type::Kind::unknown && (!declared.is_ranked() || graph.owner() != nullptr)) declared = actual;
    }
  });
  repair_types(model, InferOptions::Existing::refine, log);
}

void settle_opset(Model& model, int opset, FaultLog& log) {
  const Stage stage("retarget", log.report());
  const int own = model.opsets.contains("") ? model.opsets.at("") : default_opset;
  auto missing = find_missing_kernels(model, own);
  const Kernels kernels = log.skips(fault::missing_kernel) ? Kernels::keep : Kernels::mend;
  Report& report = log.report();
  if (opset != 0) {
    retarget(model, opset, report, kernels);
  } else {
    retarget_at_least(model, own, report, kernels);
  }
  if (model.opsets.at("") != own) model.ir_version = 0;
  for (auto& [node, found] : missing) {
    log.tell(fault::missing_kernel, std::move(found.place), std::move(found.message),
             node->is_erased() || !missing_kernel(*node));
  }
}

}  // namespace suture

#include "handles/validity.hpp"

#include <algorithm>
#include <array>

#include "ir/ops/signature_mismatch.hpp"
#include "passes/repair/repair.hpp"

namespace suture::graph::detail {
namespace {

/// The other faults are harmless, or are mended by writing.
constexpr std::array fatal_kinds{&fault::attribute_type, &fault::opset_mismatch, &fault::removed_operator,
                                 &fault::malformed_node, &fault::mixed_dtypes,   &fault::operand_dtype,
                                 &fault::shape_mismatch, &fault::input_type,     &fault::output_type};

void refuse_fatal(const Report& found, FaultLog& log) {
  for (const Fault& each : found.faults) {
    const auto* const kind = std::ranges::find(fatal_kinds, each.name, &FaultKind::name);
    if (kind == fatal_kinds.end() || (*kind == &fault::output_type && each.mendable)) continue;
    log.refuse(**kind, each.place, each.message + (each.mendable ? ". `fix` mends that." : ""));
  }
}

}  // namespace

void require_whole_nodes(const ir::Model& model, Report& report) {
  FaultLog log(report);
  walk(*model.graph, [&](const ir::Node& node) {
    const Signature& signature = node.signature();
    const auto reason = signature.family == Signature::Family::onnx ? misfit(node, signature) : std::nullopt;
    if (reason) log.refuse(fault::malformed_node, place_of(node), signature.name + " " + *reason);
  });
  log.stop_if_refused("the model");
}

void require_loadable(ir::Model copy, Report& report) {
  require_whole_nodes(copy, report);
  Report found;
  FaultLog examination(found);
  repair_versions(copy, examination);
  // Its values may be Python's numbers and lists, so only lowering can judge its types.
  bool is_pytorch_program = false;
  walk(*copy.graph, [&](const ir::Node& node) { is_pytorch_program |= is_torch_domain(node.signature().domain); });
  if (!is_pytorch_program) {
    repair_types(copy, InferOptions::Existing::refine, examination);
    repair_interface(copy, examination);
  }
  FaultLog log(report);
  refuse_fatal(found, log);
  if (copy.graph->outputs().empty()) log.refuse(fault::output_type, "the model", "it has no output");
  log.stop_if_refused("the model");
}

}  // namespace suture::graph::detail

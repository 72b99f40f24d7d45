#include "handles/validity.hpp"

#include "analysis/validate/validate.hpp"
#include "passes/targets/catalog.hpp"

namespace suture::graph::detail {

void require_well_formed(const ir::Model& model, Report& report) {
  FaultLog log(report);
  for (const Diagnostic& each : find_malformed_nodes(model)) log.refuse(*each.code, each.place, each.text);
  log.stop_if_refused("the model");
}

void require_valid(ir::Model copy, Report& report) {
  FaultLog log(report);
  for (const Diagnostic& each : validate(copy, onnxruntime_target())) {
    if (each.code->harm != FaultKind::Harm::none && !each.is_conditional())
      log.refuse(*each.code, each.place, each.node != nullptr ? each.text : each.message());
  }
  log.stop_if_refused("the model");
}

}  // namespace suture::graph::detail

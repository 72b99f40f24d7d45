#pragma once

#include "handles/translation.hpp"
#include "ir/model.hpp"
#include "suture/report.hpp"

// What a script's edits may have broken. Each puts the faults in the report, and throws an Error that lists them.
namespace suture::graph::detail {

/// The passes take it that each standard node has the inputs and attributes of its operator.
void require_whole_nodes(const ir::Model& model, Report& report);

/// All that a runtime would refuse the model for, but for custom operators. It changes the model.
void require_loadable(ir::Model copy, Report& report);

}  // namespace suture::graph::detail

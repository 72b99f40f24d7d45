#pragma once

#include "handles/translation.hpp"
#include "ir/model.hpp"
#include "suture/report.hpp"

// What a script's edits may have broken. Each puts the faults in the report, and throws an Error that lists them.
namespace suture::graph::detail {

/// Passes other than the repairs rely on each standard node having the inputs and attributes of its operator.
void require_well_formed(const ir::Model& model, Report& report);

/// Refuses whatever a runtime would, except custom operators.
void require_valid(ir::Model copy, Report& report);

}  // namespace suture::graph::detail

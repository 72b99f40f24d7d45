#pragma once

#include "analysis/shapes/infer.hpp"
#include "diagnostics/faults.hpp"
#include "ir/model.hpp"

// The repairs that come after reading, in the order that `fix` runs them. Each records what it finds in the log, and
// leaves a healthy model as it is. Nodes may be left at another opset than the model's, so `legalize` must follow.
namespace suture {

/// Names, dead nodes of unknown operators, and initializers listed as inputs.
void repair_structure(Model& model, FaultLog& log);

/// Gives each standard node the version of its operator that it fits, and attributes of the kinds that this asks for.
void repair_versions(Model& model, FaultLog& log);

/// Repairs what particular exporters are known to write wrongly.
void repair_exporter_faults(Model& model, FaultLog& log);

/// Lets a Reshape follow the batch size, where a 1 in its target makes the model fail at every other.
/// `is_independent` means that the user has stated that the rows of the inputs are separate samples.
void repair_baked_batch(Model& model, bool is_independent, FaultLog& log);

/// Notes where a Reshape to a constant size restricts the dynamic sizes of the inputs. Types must be inferred.
void note_baked_sizes(const Model& model, Report& report);

/// Infers every type, adds casts where dtypes disagree, and corrects wrong declarations. Returns what still conflicts.
std::vector<Contradiction> repair_types(Model& model, InferOptions::Existing existing, FaultLog& log);

}  // namespace suture

#pragma once

#include <string>

#include "diagnostics/faults.hpp"
#include "ir/model.hpp"
#include "suture/read_options.hpp"

// The stages that `fix` and `check` share, so that one mends just what the other says it will. Lowering comes between.
namespace suture {

/// Reads an ONNX file, and goes on past the faults that cannot be mended.
Model read_for_repair(const std::string& source, const ReadOptions& options, FaultLog& log);

/// Makes every repair that needs no lowering, and infers the types.
void repair_unlowered(Model& model, FaultLog& log);

/// Mends the dtypes that could not be seen behind placeholders.
void repair_lowered(Model& model, FaultLog& log);

/// Converts every node to `opset`, or else to the model's own or the lowest above it that works.
void settle_opset(Model& model, int opset, FaultLog& log);

}  // namespace suture

#pragma once

#include "ir/model.hpp"
#include "suture/report.hpp"

namespace suture {

/// The oldest opset that nodes are converted down to.
inline constexpr int oldest_target_opset = 11;

/// What to do with a valid node of the file that ONNX Runtime has no kernel for.
enum class Kernels : std::uint8_t { mend, keep };

/// Makes every standard node one that `opset` has and ONNX Runtime can run, whichever opset it is of now, and sets the
/// model's opset. Types must be inferred. Where that is impossible, throws an Error that names the lowest opset that
/// works. Placeholders pass through.
void retarget(Model& model, int opset, Report& report, Kernels kernels = Kernels::mend);

/// The same, to the lowest opset from `opset` up that works, with a note if that is a higher one. Gives that opset.
int retarget_at_least(Model& model, int opset, Report& report, Kernels kernels = Kernels::mend);

}  // namespace suture

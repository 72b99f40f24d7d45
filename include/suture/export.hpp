#pragma once

#include "suture/options.hpp"
#include "suture/report.hpp"

namespace suture {

struct ExportOptions : WriteOptions {
  /// One `NAME[:DTYPE[DIMS]]` for each input, in order, such as `x:float32[batch,3,224,224]`.
  std::vector<std::string> inputs;
  std::vector<std::string> output_names;
  /// 0 is the target's choice, which is 20 unless a target is named.
  int opset = 0;
  /// `float32` widens a float16 or bfloat16 model. Empty keeps the model's dtypes.
  std::string dtype;
  /// Without it, the placeholder form is saved, which `fix` finishes.
  bool lower = true;
  bool simplify = true;
};

/// Converts a TorchScript `.pt` or a `torch.export` `.pt2` file to ONNX. Throws an Error, and writes nothing, unless
/// the result is valid standard ONNX or placeholders were asked for.
Report export_model(const std::string& source, const std::string& destination, const ExportOptions& options = {});

}  // namespace suture

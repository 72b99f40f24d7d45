#pragma once

#include "verify/divergence.hpp"

namespace suture::verification {

/// One input on which two models differ.
struct Counterexample {
  Run original;
  Run converted;
  /// Under the converted model's names.
  Tensors inputs;
};

/// Writes `original.onnx`, `converted.onnx` and `inputs.npz` to the options' folder, on which `verify` shows the
/// mismatch again: the two pieces if they alone show it, and else the whole models. Neither the options' data nor
/// `models` are replaced. Returns a sentence for the user, also if it fails.
std::string save_reproducer(const Counterexample& found, const Divergence& divergence, const Comparison& comparison,
                            const VerifyOptions& options, const std::vector<std::string>& models);

}  // namespace suture::verification

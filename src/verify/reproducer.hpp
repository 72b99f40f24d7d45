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

/// Makes the options' folder, and returns the paths that the names have in it. Throws an Error if one of those is among
/// the options' data or `models`.
std::vector<std::string> make_mismatch_folder(std::vector<std::string> names, const VerifyOptions& options,
                                              const std::vector<std::string>& models);
/// A sentence with the `verify` command for the saved files. `data` may be empty.
std::string how_to_reproduce(const std::string& original, const std::string& converted, const std::string& data,
                             const VerifyOptions& options);

}  // namespace suture::verification

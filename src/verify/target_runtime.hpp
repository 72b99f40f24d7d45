#pragma once

#include <memory>
#include <string>

#include "run/runtime.hpp"
#include "suture/verify.hpp"
#include "target/target.hpp"

namespace suture::verification {

/// Where a converted model is run, and what follows from that for the comparison.
struct TargetRuntime {
  /// Null for the linked ONNX Runtime.
  std::shared_ptr<Runtime> runtime;
  /// The least relative tolerance.
  double tolerance = 0;
  /// Whether the model's inputs and outputs may have other dtypes than the original's, as the target lacks some.
  bool is_by_value = false;
  /// A sentence that says that the target was not run, and why; or empty.
  std::string gap;
};

/// The options' runner, or else the target's runtime if it is installed, or else ONNX Runtime.
TargetRuntime start_runtime(const Target& target, const VerifyOptions& options);

}  // namespace suture::verification

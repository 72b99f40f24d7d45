#pragma once

#include <memory>
#include <string>
#include <utility>

#include "formats/read.hpp"
#include "run/session.hpp"
#include "run/worker.hpp"
#include "verify/target_runtime.hpp"

namespace suture::verification {

/// The converted model. It runs in its target's runtime or in ONNX Runtime, unless it has PyTorch's operators.
class Candidate {
 public:
  /// The file `path` holds `model`.
  Candidate(const Model& model, std::string path, TargetRuntime target = {});

  const Model& model() const { return *model_; }
  const std::string& path() const { return path_; }
  const TargetRuntime& target() const { return target_; }
  /// Whether a failure to run may be the runtime's fault, and not the model's.
  bool may_lack_kernels() const;

  /// Null unless the target's runtime is at hand.
  std::unique_ptr<Worker> start_in_target() const;
  /// In ONNX Runtime or libtorch.
  std::unique_ptr<Worker> start(int cpu_seconds, Session::Optimize optimize) const;
  /// As `Original::values`.
  Tensors values(const Tensors& inputs, int cpu_seconds) const;

 private:
  bool needs_libtorch() const;

  const Model* model_;
  std::string path_;
  FileKind kind_;
  TargetRuntime target_;
};

}  // namespace suture::verification

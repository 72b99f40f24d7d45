#pragma once

#include <memory>
#include <string>
#include <utility>

#include "formats/read.hpp"
#include "run/session.hpp"
#include "run/worker.hpp"

namespace suture::verification {

/// The converted model. It runs in ONNX Runtime as users run it, unless it has PyTorch's operators.
class Candidate {
 public:
  /// The file `path` holds `model`.
  Candidate(const Model& model, std::string path) : model_(&model), path_(std::move(path)), kind_(identify(path_)) {}

  const Model& model() const { return *model_; }
  const std::string& path() const { return path_; }
  /// Whether a failure to run may be the runtime's fault, and not the model's.
  bool may_lack_kernels() const;

  std::unique_ptr<Worker> start(int cpu_seconds, Session::Optimize optimize) const;
  /// As `Original::values`.
  Tensors values(const Tensors& inputs, int cpu_seconds) const;

 private:
  bool needs_libtorch() const;

  const Model* model_;
  std::string path_;
  FileKind kind_;
};

}  // namespace suture::verification

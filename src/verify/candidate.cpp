#include "verify/candidate.hpp"

#include <fmt/format.h>

#include "ir/placeholder.hpp"
#include "run/onnx_worker.hpp"
#include "torchscript/client.hpp"
#include "verify/original.hpp"

namespace suture::verification {

Candidate::Candidate(const Model& model, std::string path, TargetRuntime target)
    : model_(&model), path_(std::move(path)), kind_(identify(path_)), target_(std::move(target)) {
  if (target_.runtime && needs_libtorch())
    target_ = {
        .gap = fmt::format("The model has PyTorch's operators, so it was not run in {}.", target_.runtime->title())};
}

bool Candidate::may_lack_kernels() const { return kind_ == FileKind::onnx && has_placeholders(*model_); }

bool Candidate::needs_libtorch() const { return kind_ != FileKind::onnx || has_pytorch_operators(*model_); }

std::unique_ptr<Worker> Candidate::start_in_target() const {
  return target_.runtime ? std::make_unique<RuntimeWorker>(target_.runtime, path_) : nullptr;
}

std::unique_ptr<Worker> Candidate::start(int cpu_seconds, Session::Optimize optimize) const {
  if (needs_libtorch()) return libtorch_worker(path_, {cpu_seconds});
  return std::make_unique<OnnxWorker>(path_, optimize, RunLimits{cpu_seconds});
}

Tensors Candidate::values(const Tensors& inputs, int cpu_seconds) const {
  return needs_libtorch() ? Original(path_).values(inputs) : values_of(*model_, inputs, cpu_seconds);
}

}  // namespace suture::verification

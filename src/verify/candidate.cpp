#include "verify/candidate.hpp"

#include "ir/placeholder.hpp"
#include "run/onnx_worker.hpp"
#include "torchscript/client.hpp"
#include "verify/original.hpp"

namespace suture::verification {

bool Candidate::may_lack_kernels() const { return kind_ == FileKind::onnx && has_placeholders(*model_); }

bool Candidate::needs_libtorch() const { return kind_ != FileKind::onnx || has_pytorch_operators(*model_); }

std::unique_ptr<Worker> Candidate::start(int cpu_seconds, Session::Optimize optimize) const {
  if (needs_libtorch()) return libtorch_worker(path_, {cpu_seconds});
  return std::make_unique<OnnxWorker>(path_, optimize, RunLimits{cpu_seconds});
}

Tensors Candidate::values(const Tensors& inputs, int cpu_seconds) const {
  return needs_libtorch() ? Original(path_).values(inputs) : values_of(*model_, inputs, cpu_seconds);
}

}  // namespace suture::verification

#include "verify/candidate.hpp"

#include "ir/placeholder.hpp"
#include "torchscript/client.hpp"
#include "verify/original.hpp"
#include "verify/runtime.hpp"

namespace suture::verification {

bool Candidate::may_lack_kernels() const { return kind_ == FileKind::onnx && has_placeholders(*model_); }

bool Candidate::needs_libtorch() const { return kind_ != FileKind::onnx || has_pytorch_operators(*model_); }

std::vector<Trial> Candidate::run(const std::vector<Trial>& trials, int cpu_seconds) const {
  if (trials.empty()) return {};
  return needs_libtorch() ? run_each(*libtorch_worker(path_, {cpu_seconds}), trials)
                          : run_file(path_, trials, cpu_seconds, Session::Optimize::as_users_do);
}

std::vector<NamedTensor> Candidate::values(const Trial& trial, int cpu_seconds) const {
  return needs_libtorch() ? Original(path_).values(trial) : values_of(*model_, trial, cpu_seconds);
}

}  // namespace suture::verification

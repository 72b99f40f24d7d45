#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "ir/model.hpp"
#include "run/session.hpp"
#include "run/worker.hpp"
#include "suture/error.hpp"

namespace suture {

/// A model in ONNX Runtime, in another process of the program `suture`. Inputs are matched by name, or else in order.
class OnnxWorker : public HelperWorker {
 public:
  OnnxWorker(const std::string& path, Session::Optimize optimize, RunLimits limits = {});
  /// Runs a copy of the model, without optimizations.
  explicit OnnxWorker(const Model& model, RunLimits limits = {});

 private:
  OnnxWorker(std::unique_ptr<TemporaryFolder> folder, RunLimits limits);

  std::unique_ptr<TemporaryFolder> model_folder_;
};

/// For `main`. If the arguments are those that an OnnxWorker passes, serves it and returns the exit status.
std::optional<Status> serve_if_onnx_worker(std::span<char* const> arguments);

/// A time limit for a model with a loop that might never end; 0 for any other.
int cpu_seconds_for(const Model& model);

}  // namespace suture

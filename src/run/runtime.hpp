#pragma once

#include <memory>
#include <string>
#include <vector>

#include "run/worker.hpp"

// Runtimes other than the linked ONNX Runtime. Tensors reach them as `.npz` files.
namespace suture {

/// Runs ONNX files in another process.
class Runtime {
 public:
  virtual ~Runtime() = default;

  /// For messages, as `OpenCV 4.14.0`.
  virtual std::string title() const = 0;
  /// Returns the outputs in order and without names. A refusal or a crash is a failure in the result. Throws an Error
  /// if there is no answer in time, or none that can be read. A path must not be used again for another model.
  virtual RunResult run(const std::string& model, const std::vector<std::string>& outputs, const Tensors& inputs) = 0;
};

struct FoundRuntime {
  std::shared_ptr<Runtime> runtime;
  /// Why there is none, and how to get it.
  std::string absence;
};

/// Starts a runtime that python/suture/_runtimes.py knows, such as `opencv@4`. `seconds` limits each run.
FoundRuntime start_python_runtime(const std::string& name, int seconds);
/// The Python to use unless SUTURE_RUNTIME_PYTHON or SUTURE_PYTHON names one. By default it is `python3` on PATH.
void set_own_python(std::string path);

/// The user's program, which is started as `PROGRAM MODEL IN.npz OUT.npz` for each run.
std::shared_ptr<Runtime> program_runtime(const std::string& program, int seconds);

/// One ONNX file in a Runtime. Some runtimes narrow integers or have no scalars, so an output is given the dtype and
/// the rank that the file declares wherever that changes no value.
class RuntimeWorker : public Worker {
 public:
  RuntimeWorker(std::shared_ptr<Runtime> runtime, const std::string& path);

  std::vector<RunResult> run_in_a_row(const std::vector<Tensors>& calls) override;

 private:
  std::shared_ptr<Runtime> runtime_;
  std::string path_;
  std::vector<std::string> output_names_;
  std::vector<Type> output_types_;
};

/// The tensor in that dtype if it holds the same numbers there, and otherwise as it is.
Tensor cast_if_exact(const Tensor& tensor, DType dtype);

}  // namespace suture

#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "formats/exchange/script_exchange.hpp"
#include "ir/model.hpp"
#include "run/worker.hpp"
#include "suture/report.hpp"

// Starts the helper that has PyTorch: the program in SUTURE_TORCH_HELPER, or else the Python in SUTURE_PYTHON, or else
// a suture-torch near this code, or else the fallback.
namespace suture {

/// `command` is followed by the helper's arguments.
void set_fallback_helper(std::vector<std::string> command);

/// Transcribes a TorchScript file into the placeholder form. An input has the type that the trace recorded, or else
/// what its annotation says: a tensor of unknown dtype and rank, a 0-d tensor for a Python number, a sequence for a
/// list of tensors, or an optional. A number's default is the initializer of its input.
Model load_torchscript(const std::string& path, Report& report);

/// The methods of each module in a TorchScript file, the outer first.
std::vector<exchange::Method> list_torchscript_methods(const std::string& path, exchange::Calls calls);
/// Saves the file again with those methods changed. `use` gets the path of the result, which is temporary.
void with_patched_torchscript(const std::string& path, exchange::Calls calls, const exchange::Plans& plans,
                              const std::function<void(const std::string&)>& use);

enum class Wanted : std::uint8_t {
  outputs,          ///< Flattened, without None.
  float64_outputs,  ///< The same, computed in float64. Not for TorchScript.
  all_values,       ///< Every named tensor that a node of the top graph computes. Not for TorchScript.
};

/// A worker for a model file of any kind. TorchScript runs in libtorch. Other graphs run node by node: placeholders in
/// libtorch's kernels, and the rest in ONNX Runtime.
std::unique_ptr<Worker> libtorch_worker(const std::string& path, RunLimits limits, Wanted wanted = Wanted::outputs);

}  // namespace suture

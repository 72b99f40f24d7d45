#pragma once

#include <string>

#include "run/worker.hpp"
#include "torchscript/helper/kernels.hpp"

// What the helper does.
namespace suture::libtorch {

/// A TorchScript file in the placeholder form, with its weights as `exchange::add_weight` writes them.
Model transcribe(Kernels& kernels, const std::string& path, Report& report);

/// Loads a TorchScript file, to be called. Inputs are matched by name, or else in order.
Runner script_runner(Kernels& kernels, const std::string& path);

/// Runs a model node by node: PyTorch's operators in PyTorch, and the others in ONNX Runtime. With `gives_all`, the
/// results are all the named tensors of the top graph, and not its outputs. With `in_float64`, every floating tensor is
/// widened to that.
Runner placeholder_runner(Kernels& kernels, const Model& model, bool gives_all, bool in_float64);

std::vector<exchange::Method> list_methods(Kernels& kernels, const std::string& path, exchange::Calls calls);
/// Writes a TorchScript file whose methods are changed as the plans say.
void save_patched(Kernels& kernels, const std::string& path, exchange::Calls calls, const exchange::Plans& plans,
                  const std::string& result);

}  // namespace suture::libtorch

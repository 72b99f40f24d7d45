#pragma once

#include <string>
#include <vector>

#include "run/onnx_worker.hpp"
#include "verify/samples.hpp"

// Runs ONNX files in ONNX Runtime, in a child process.
namespace suture::verification {

std::vector<Trial> run_each(Worker& worker, const std::vector<Trial>& trials);
/// Inputs are matched by name, or else in order. Results have the names of the outputs, unless one is a sequence.
std::vector<Trial> run_file(const std::string& path, const std::vector<Trial>& trials, int cpu_seconds,
                            Session::Optimize optimize);
/// Runs a model node by node.
std::vector<Trial> run_model(const Model& model, const std::vector<Trial>& trials, int cpu_seconds);

/// Whether ONNX Runtime loads the file.
bool loads(const std::string& path);

}  // namespace suture::verification

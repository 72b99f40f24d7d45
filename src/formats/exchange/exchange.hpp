#pragma once

#include <string>
#include <vector>

#include "formats/placeholders/weight_storage.hpp"
#include "ir/model.hpp"
#include "suture/report.hpp"

// The messages between suture and its helper programs, which are ONNX files. Both ends come from one build.
namespace suture::exchange {

/// On the standard error, comes after all that libtorch or the model printed, and before the cause of a failure.
inline constexpr std::string_view failure_mark = "suture-helper: ";

/// A tensor that lies in the TorchScript file, so that neither program needs to hold it. Strides count elements.
struct StoredTensor {
  DType dtype;
  Ints shape;
  Ints strides;
  std::uint64_t offset;
  std::uint64_t length;
};

// Each adds a node before `position` that `read_transcript` turns into an initializer. The name may be empty.
Value& add_weight(Node& position, const std::string& name, const StoredTensor& tensor);
Value& add_weight(Node& position, const std::string& name, Tensor tensor);
/// For a result of `add_weight`.
void set_storage(Value& weight, const WeightStorage& storage);

void write_transcript(Model model, const Report& report, const std::string& path);
Model read_transcript(const std::string& path, const std::string& torchscript_path, Report& report);

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

using Tensors = std::vector<NamedTensor>;

/// The outputs of one call of a model. In a request it carries the inputs.
struct RunResult {
  Tensors tensors;
  /// Why the call failed; empty if it did not.
  std::string failure;
};

void write_runs(const std::vector<RunResult>& runs, const std::string& path);
std::vector<RunResult> read_runs(const std::string& path);

}  // namespace suture::exchange

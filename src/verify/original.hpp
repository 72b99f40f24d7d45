#pragma once

#include <string>
#include <vector>

#include "formats/read.hpp"
#include "verify/samples.hpp"

namespace suture::verification {

/// The model whose results count as right.
class Original {
 public:
  explicit Original(std::string path);

  FileKind kind() const { return kind_; }
  const std::string& path() const { return path_; }
  const Model& model() const { return model_; }
  /// Whether ONNX Runtime runs the file as it is.
  bool is_standard() const { return is_standard_; }
  /// What runs it, for the user.
  std::string_view runtime() const;
  /// The narrowest floating dtype among its inputs and weights.
  DType precision() const;
  /// The limit on one run; 0 unless it has a loop that might never end.
  int cpu_seconds() const;
  /// The sizes that it was captured at or is fixed to, as values of the symbols in `ports`.
  ExampleSizes examples_for(const std::vector<Port>& ports) const;
  /// A parameter or buffer, or null.
  const Tensor* weight(const std::string& name) const;

  std::vector<Trial> run(const std::vector<Trial>& trials) const;
  /// The tensors of its top graph on the way, by name. Empty if they cannot be had.
  std::vector<NamedTensor> values(const Trial& trial) const;

 private:
  std::string path_;
  FileKind kind_;
  Report ignored_;
  Model model_;
  bool is_standard_;
};

/// Likewise for a standard ONNX model.
std::vector<NamedTensor> values_of(const Model& model, const Trial& trial, int cpu_seconds);

}  // namespace suture::verification

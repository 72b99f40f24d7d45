#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "formats/input_spec.hpp"
#include "formats/read.hpp"
#include "verify/reference.hpp"
#include "verify/samples.hpp"

namespace suture::verification {

/// A model file whose results count as right.
class Original : public Reference {
 public:
  explicit Original(std::string path);

  const std::string& path() const { return path_; }
  const Model& model() const { return model_; }
  /// Whether ONNX Runtime runs the file as it is.
  bool is_standard() const { return is_standard_; }
  /// Whether a call may change an attribute of its module.
  bool sets_attributes() const;
  /// What runs it, for the user.
  std::string_view runtime() const;
  /// The sizes that it was captured at or is fixed to, as values of the symbols in `ports`.
  ExampleSizes examples_for(const std::vector<Port>& ports) const;
  /// The ports in the dtypes that it takes, as far as those are known.
  std::vector<Port> with_own_dtypes(std::vector<Port> ports) const;
  /// A TorchScript file does not record the dtypes of its inputs, so they are taken from these values of `--input`.
  void declare_inputs(const std::vector<std::string>& specs);
  /// Sentences on the inputs of an ONNX original that `ports` restrict, or that the `.npz` files name in vain.
  std::vector<std::string> untried_inputs(const std::vector<Port>& ports, const std::vector<std::string>& data) const;
  /// The named tensors that its top graph computes. Empty if they cannot be had.
  Tensors values(const Tensors& inputs) const;

  std::vector<RunResult> run_in_a_row(const std::vector<Tensors>& calls) const override {
    return worker_->run_in_a_row(calls);
  }
  std::vector<RunResult> run_another_way(const std::vector<Tensors>& calls) const override;
  bool is_onnx() const override { return kind_ == FileKind::onnx; }
  DType precision() const override;
  std::optional<Tensor> saved_state(const std::string& name) const override;

 private:
  /// A file that the helper runs node by node, as libtorch's interpreter neither shows nor widens its values.
  std::string graph_path() const;

  std::string path_;
  FileKind kind_;
  Report ignored_;
  Model model_;
  RunLimits limits_;
  std::unique_ptr<Worker> worker_;
  bool is_standard_ = false;
  std::vector<InputSpec> declared_inputs_;
  // Made on first use.
  mutable std::optional<TemporaryFolder> folder_;
  mutable std::unique_ptr<Worker> other_worker_;
};

/// Runs a standard ONNX model, and returns every tensor of its main graph by name.
Tensors values_of(const Model& model, const Tensors& inputs, int cpu_seconds);

}  // namespace suture::verification

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "run/worker.hpp"

namespace suture::verification {

/// The model whose results count as right: a file, or a live model in Python.
class Reference {
 public:
  virtual ~Reference() = default;

  /// As `Worker::run_in_a_row`. PyTorch's outputs have no names, but may be followed by next states named `NAME.next`.
  virtual std::vector<RunResult> run_in_a_row(const std::vector<Tensors>& calls) const = 0;
  RunResult run(const Tensors& inputs) const { return run_in_a_row({inputs}).front(); }
  /// The same with other rounding errors: in float64, or for a standard ONNX file with the runtime's optimizations.
  virtual std::vector<RunResult> run_another_way(const std::vector<Tensors>& calls) const = 0;

  virtual bool is_onnx() const { return false; }
  /// The narrowest floating dtype that it computes in.
  virtual DType precision() const = 0;
  /// The value of a buffer before the first call, if it has one of that name.
  virtual std::optional<Tensor> saved_state(const std::string& name) const = 0;
};

}  // namespace suture::verification

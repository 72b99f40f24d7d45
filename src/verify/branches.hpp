#pragma once

#include <optional>
#include <string>
#include <vector>

#include "run/onnx_worker.hpp"

namespace suture::verification {

/// Finds which sides of a model's If nodes its inputs reach, those in subgraphs and functions included.
class Branches {
 public:
  Branches(const Model& model, int cpu_seconds);

  /// Whether there are some that cannot be followed, since ONNX Runtime does not run the model.
  bool are_hidden() const { return are_hidden_; }
  /// The sides that no recorded inputs reached, as `the else branch of the If at model.py:12`.
  std::vector<std::string> unreached() const;
  void record(const Tensors& inputs);
  /// Whether the inputs would reach one of those sides.
  bool reaches_more(const Tensors& inputs) { return reached_with(inputs) != reached_; }

 private:
  std::vector<bool> reached_with(const Tensors& inputs);

  /// Runs the model with one output for each side, which counts how often it ran.
  std::optional<OnnxWorker> probe_;
  bool are_hidden_ = false;
  std::vector<std::string> sides_;
  std::vector<bool> reached_;
};

}  // namespace suture::verification

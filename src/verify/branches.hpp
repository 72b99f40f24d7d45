#pragma once

#include <string>
#include <vector>

#include "verify/samples.hpp"

namespace suture::verification {

/// Tells which sides of a model's If nodes its inputs reach, those in subgraphs and functions included.
class Branches {
 public:
  Branches(const Model& model, int cpu_seconds);

  /// Whether there are some that cannot be followed, since ONNX Runtime does not run the model.
  bool are_hidden() const { return are_hidden_; }
  /// The sides that no recorded trial reached, as `the else branch of the If at model.py:12`.
  std::vector<std::string> unreached() const;
  void record(const std::vector<Trial>& trials);
  /// Those of the trials that would each reach a further side.
  std::vector<Trial> reaching_further(const std::vector<Trial>& trials) const;

 private:
  /// Marks in `reached` what each trial reaches, and gives those that added to it.
  std::vector<Trial> follow(const std::vector<Trial>& trials, std::vector<bool>& reached) const;

  /// The model with one output for each side, which counts how often it ran.
  Model probe_;
  int cpu_seconds_;
  bool are_hidden_ = false;
  std::vector<std::string> sides_;
  std::vector<bool> reached_;
};

}  // namespace suture::verification

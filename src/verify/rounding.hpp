#pragma once

#include <map>
#include <optional>
#include <string>

#include "ir/model.hpp"
#include "verify/compare.hpp"
#include "verify/sample_set.hpp"

namespace suture::verification {

/// One output of both models.
struct OutputPair {
  std::string name;
  Tensor got;
  Tensor expected;
  /// Of `expected` among the reference's results.
  std::size_t position;
};

/// Decides whether a difference beyond the tolerances is only rounding. A fixed tolerance cannot: rounding errors grow
/// from layer to layer in some models, and quantization turns a last bit into a whole level. So this measures how far
/// the reference itself moves when it is computed in another way that is just as right.
class Rounding {
 public:
  Rounding(const Reference& reference, const Model& candidate);

  bool is_quantized() const { return is_quantized_; }
  /// Whether the difference is too large to be put down to rounding.
  bool is_gross(const OutputPair& output) const;
  /// Whether the candidate is about as accurate as the reference.
  bool explains(const Sample& sample, const OutputPair& output, const Comparison& comparison);
  /// Whether the reference's output consists of rounding errors, as the difference of two equal numbers does.
  bool is_noise(const Sample& sample, const OutputPair& output);

 private:
  /// The reference's output in another run, if that has one like it.
  std::optional<Tensor> recomputed(const Sample& sample, const OutputPair& output, bool perturbs_inputs);
  bool is_a_level_off(const OutputPair& output) const;

  const Reference* reference_;
  bool is_quantized_ = false;
  /// The distance between two levels of each quantized output.
  std::map<std::string, double> steps_;
  /// The most that each output has moved when the inputs were perturbed. Inputs that all fall on one level show none.
  std::map<std::string, Deviation> sensitivity_;
  const Sample* cached_sample_ = nullptr;
  std::map<bool, Tensors> cached_runs_;
};

}  // namespace suture::verification

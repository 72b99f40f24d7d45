#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "numeric/closeness.hpp"
#include "suture/verify.hpp"
#include "verify/rounding.hpp"

// The comparison of a model with a lossy form of it, such as a quantized one.
namespace suture::verification {

/// Sums up how close the outputs are, over many runs.
class SimilarityMeter {
 public:
  /// Both tensors must have the same shape, and not be empty.
  void add(const OutputPair& output);
  std::vector<Similarity> results() const;

 private:
  struct Sums {
    std::string output;
    std::optional<numeric::Closeness> closeness;
    numeric::Choices choices;
  };

  /// By the position of the output.
  std::map<std::size_t, Sums> sums_;
};

/// Throws an Error for a floor that makes no sense.
void require_valid_floors(const VerifyOptions& options);

/// What each layer of `original` costs on these inputs. Layers are paired by the names of their inputs and results.
std::vector<LayerCost> layer_costs(const Model& original, const Model& converted, const Tensors& inputs,
                                   int cpu_seconds);

/// The verdict under the options' floors. `compared` tells how the figures were got, as `on 2 sets of inputs`.
Verification judge_similarity(std::vector<Similarity> outputs, std::vector<LayerCost> costs,
                              const VerifyOptions& options, const std::string& compared);

}  // namespace suture::verification

#pragma once

#include <map>
#include <memory>
#include <unordered_map>
#include <vector>

#include "numeric/histogram.hpp"
#include "numeric/moments.hpp"
#include "passes/edit/steps.hpp"
#include "passes/precision/weight_matrices.hpp"

// What a weight is multiplied by. It tells which of the weight's errors matter.
namespace suture::editing {

using Histograms = std::unordered_map<const Value*, numeric::Histogram>;

/// What runs on `--data` have shown.
struct Calibration {
  /// For each weight, or null. Weights that are multiplied by the same values share one.
  std::vector<std::shared_ptr<numeric::SecondMoments>> moments;
  Histograms histograms;
};

/// `activations` are the values of the main graph to make histograms of.
Calibration calibrate(const Editor& editor, const std::vector<Weight>& weights,
                      const std::vector<const Value*>& activations);

/// Guesses from the model alone how large the inputs of a layer are.
class InputGuesser {
 public:
  explicit InputGuesser(const std::vector<Weight>& weights);

  /// For each column, the mean square of what it is multiplied by, up to a common factor. Empty if nothing is known.
  std::vector<float> importance_for(const Weight& weight) const;

 private:
  /// The sums of squares of the columns of the longest embedding of each width.
  std::map<std::size_t, std::vector<float>> embeddings_;
};

}  // namespace suture::editing

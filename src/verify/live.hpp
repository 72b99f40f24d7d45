#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <random>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "verify/checker.hpp"

namespace suture::verification {

struct LiveVerdict {
  struct FailedSample {
    std::size_t index;
    Failure failure;
  };

  /// The indices of the samples.
  std::vector<std::size_t> passed;
  /// All but the last are errors of the runtime.
  std::vector<FailedSample> failed;
  /// Whether only types were compared, as the model draws random numbers.
  bool is_random = false;
  /// Whether the samples that passed prove that the values are right.
  bool proves_values = false;
  std::vector<std::string> gaps;
};

/// Verifies ONNX files against a live model. Its inputs are made from an example, and are shared by all the files.
class LiveVerifier {
 public:
  /// The shapes of the inputs for these sizes of the symbols, unless those are not allowed.
  using ShapesAt = std::function<std::optional<std::vector<Ints>>(const Ints&)>;

  LiveVerifier(std::unique_ptr<Reference> model, Sample example, ShapesAt shapes_at, VerifyOptions options,
               TargetRuntime target);
  LiveVerifier(const LiveVerifier&) = delete;
  LiveVerifier& operator=(const LiveVerifier&) = delete;

  SampleSet& samples() { return samples_; }

  /// Whether the file to verify should have external data, which ONNX Runtime loads three times as fast.
  bool prefers_external_data(const Model& model) const;

  /// The positions of an input and of one of its axes.
  using Axis = std::pair<std::size_t, std::size_t>;
  /// Checks the file on the samples that have the example's sizes on the `fixed` axes, up to the first wrong result.
  /// The file `path` holds `model`.
  LiveVerdict verify(const Model& model, const std::string& path, const std::vector<Axis>& fixed, bool is_recast);

 private:
  std::optional<Tensors> draw(const Recipe& recipe);
  void explore_values(const Model& model);

  std::unique_ptr<Reference> model_;
  ShapesAt shapes_at_;
  VerifyOptions options_;
  TargetRuntime target_;
  std::mt19937_64 random_;
  SampleSet samples_;
  std::set<double> tried_scales_;
};

}  // namespace suture::verification

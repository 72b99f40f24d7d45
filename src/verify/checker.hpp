#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "verify/candidate.hpp"
#include "verify/compare.hpp"
#include "verify/rounding.hpp"
#include "verify/sample_set.hpp"
#include "verify/similarity.hpp"

namespace suture::verification {

/// Differences that the caller expects.
struct Allowed {
  bool other_float_dtypes = false;
  /// PyTorch's `squeeze()` drops a dynamic axis when its size is 1, and an ONNX output cannot change its rank.
  bool squeezed_axes = false;
};

struct Failure {
  enum class Kind : std::uint8_t {
    different,
    error,             ///< The converted model stops with an error.
    random_reference,  ///< The reference does not repeat its own results, and the converted model is not random.
  };

  Kind kind;
  /// As `the output "y" is float32[2], not float32[3]`.
  std::string text;
  Tensors outputs;
  /// Whether only the target's runtime fails, and ONNX Runtime passes.
  bool is_runtime_fault = false;
};

/// Runs a converted model on samples, judges its outputs, and keeps track of what the runs have shown.
class Checker {
 public:
  /// `cpu_seconds` limits each run of the candidate.
  Checker(const Reference& reference, const Candidate& candidate, const VerifyOptions& options, Allowed allowed,
          int cpu_seconds);

  /// The candidate's inputs, without those that have a default or hold state.
  const std::vector<Port>& ports() const { return ports_; }
  bool has_state() const { return !state_.empty(); }
  /// What the candidate is fed for these inputs of the reference, on a first call.
  Tensors feed_for(const Tensors& inputs) const;

  std::optional<Failure> check(const Sample& sample);
  /// Finds only gross differences between finite numbers, and so counts as no evidence of agreement.
  std::optional<Failure> check_coarsely(const Sample& sample);

  /// Call it last. An output that was small on every sample may have passed only thanks to `atol`, so it is compared
  /// again at its own scale. Returns how it differs, or nothing.
  std::optional<std::string> check_small_outputs();

  /// Among the samples that passed.
  double largest_error() const;
  /// Empty unless the comparison is lossy.
  std::vector<Similarity> similarity() const { return meter_.results(); }
  const Comparison& comparison() const { return comparison_; }
  /// The operator that made the results differ from run to run, so that only types were compared; or empty.
  std::string random_operator() const { return is_random_ ? random_operator_ : ""; }
  /// Why the runs that passed prove nothing; empty if they prove something.
  std::string missing_evidence() const;
  /// Sentences on what the runs that passed did not show.
  std::vector<std::string> gaps() const;

 private:
  /// What one output has shown on the samples that passed.
  struct Evidence {
    bool has_elements = false;
    bool is_all_nan = true;
    /// The largest finite magnitude, or -1. It is infinite for an output that is compared exactly.
    double scale = -1;
    double atol = 0;
    double largest_error = 0;
    /// Where that error arose.
    std::optional<std::pair<const Sample*, OutputPair>> worst;
  };

  void sort_inputs(const Graph& graph);
  /// Makes the sample's calls in a row, each with the state that the one before returned.
  RunResult run(Worker& worker, const Sample& sample) const;
  /// Nothing if the numbers of outputs differ.
  std::optional<std::vector<OutputPair>> pair_up(Tensors got, Tensors expected);
  std::optional<Failure> judge(const Sample& sample, const RunResult& got, const Comparison& comparison);
  /// The failure in ONNX Runtime, if the sample fails there too. Otherwise `failure`, as the runtime's fault.
  std::optional<Failure> attributed(const Sample& sample, std::optional<Failure> failure, const Comparison& comparison);
  bool is_rounding(const Sample& sample, const OutputPair& output, const Comparison& comparison);
  /// Whether `count` more runs return `first` again.
  bool repeats(const std::function<RunResult()>& run, const Tensors& first, int count) const;
  void record_evidence(const Sample& sample, const Tensors& got);

  const Reference* reference_;
  TargetRuntime target_;
  bool may_lack_kernels_;
  std::unique_ptr<Worker> worker_;
  /// ONNX Runtime, if `worker_` is another runtime. It tells that runtime's faults from the model's.
  std::unique_ptr<Worker> second_opinion_;
  Allowed allowed_;
  Comparison comparison_;
  Rounding rounding_;
  /// Runs a quantized candidate without optimizations.
  std::unique_ptr<Worker> plain_worker_;
  std::vector<Port> ports_;
  /// The saved values of the buffers that became inputs, in the order of their outputs, which come last.
  Tensors state_;
  std::string random_operator_;
  bool is_random_ = false;
  std::map<std::string, Evidence> evidence_;
  std::set<std::string> squeezed_;
  bool is_lossy_ = false;
  SimilarityMeter meter_;
};

}  // namespace suture::verification

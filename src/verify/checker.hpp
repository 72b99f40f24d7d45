#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "verify/candidate.hpp"
#include "verify/compare.hpp"
#include "verify/sample_set.hpp"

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
};

/// Runs a converted model on samples, judges its outputs, and keeps track of what the runs have shown.
class Checker {
 public:
  /// `cpu_seconds` limits each run of the candidate.
  Checker(const Reference& reference, const Candidate& candidate, const VerifyOptions& options, Allowed allowed,
          int cpu_seconds);

  /// The candidate's inputs, without those that have a default or hold state.
  const std::vector<Port>& ports() const { return ports_; }
  /// What the candidate is fed for these inputs of the reference, on a first call.
  Tensors feed_for(const Tensors& inputs) const;

  std::optional<Failure> check(const Sample& sample);
  /// Finds only gross differences between finite numbers, and so counts as no evidence of agreement.
  std::optional<Failure> check_coarsely(const Sample& sample);

  const Comparison& comparison() const { return comparison_; }
  /// The operator that made the results differ from run to run, so that only types were compared; or empty.
  std::string random_operator() const { return is_random_ ? random_operator_ : ""; }
  /// Why the runs that passed prove nothing; empty if they prove something.
  std::string missing_evidence() const;
  /// Sentences on what the runs that passed did not show.
  std::vector<std::string> gaps() const;

 private:
  /// The most that an output has shown so far.
  enum class Evidence : std::uint8_t { empty, nan, negligible, numbers };

  struct Output {
    std::string name;
    Tensor got;
    Tensor expected;
  };

  void sort_inputs(const Graph& graph);
  /// Nothing if the numbers of outputs differ.
  std::optional<std::vector<Output>> pair_up(Tensors got, Tensors expected);
  std::optional<Failure> judge(const Sample& sample, const RunResult& got, Comparison& comparison);
  /// Whether `count` more runs return `first` again.
  bool repeats(const std::function<RunResult()>& run, const Tensors& first, int count) const;
  void record_evidence(const Sample& sample, const Tensors& got);

  const Reference* reference_;
  std::unique_ptr<Worker> worker_;
  Allowed allowed_;
  Comparison comparison_;
  std::vector<Port> ports_;
  /// The saved values of the buffers that became inputs, in the order of their outputs, which come last.
  Tensors state_;
  std::string random_operator_;
  bool is_random_ = false;
  std::map<std::string, Evidence> evidence_;
  std::set<std::string> squeezed_;
};

}  // namespace suture::verification

// Verifies one file against another: chooses the inputs, and turns what the Checker finds into a verdict.

#include "verify/verifier.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <iterator>
#include <set>
#include <utility>

#include "ir/placeholder.hpp"
#include "pipeline/context.hpp"
#include "verify/branches.hpp"
#include "verify/checker.hpp"
#include "verify/reduce.hpp"
#include "verify/reproducer.hpp"

namespace suture::verification {
namespace {

using Outcome = Verification::Outcome;

/// Ends the verification early.
struct Verdict {
  Outcome outcome;
  std::string summary;
  std::optional<Verification::Mismatch> mismatch;
};

template <class... Args>
[[noreturn]] void give_up(fmt::format_string<Args...> reason, Args&&... args) {
  throw Verdict{Outcome::not_verified,
                "The model is not verified: " + fmt::format(reason, std::forward<Args>(args)...)};
}

class Verifier {
 public:
  Verifier(const Original& original, const Candidate& candidate, const WriteOptions& command, bool is_recast)
      : original_(original),
        candidate_(candidate),
        command_(command),
        options_(command.verification),
        cpu_seconds_(cpu_seconds_for(original.model()) * 10),
        checker_(original, candidate, options_, {.other_float_dtypes = is_recast}, cpu_seconds_),
        sampler_(candidate.target().is_by_value ? original.with_own_dtypes(checker_.ports()) : checker_.ports(),
                 options_.seed),
        samples_(original, [this](const Recipe& recipe) { return sampler_.draw(recipe); }),
        branches_(candidate.model(), cpu_seconds_) {
    if (original.is_standard()) original_branches_.emplace(original.model(), cpu_seconds_);
  }

  Verification run() try {
    options_.data.empty() ? try_made_up_inputs() : try_given_inputs();
    if (const std::optional<std::string> how = checker_.check_small_outputs())
      give_up("{}. If that is negligible, say so with --atol.", *how);
    if (const std::string missing = checker_.missing_evidence(); !missing.empty())
      give_up("{}. Give real inputs with --data FILE.npz, or --atol if zeros are right.", missing);
    if (options_.is_lossy()) return measured();
    return {
        Outcome::same,
        fmt::format("Verified: the outputs{} agree with the original, run in {}, on {} set{} of inputs; the largest "
                    "difference is {:.1e}.",
                    in_runtime(), original_.runtime(), checked_, checked_ == 1 ? "" : "s", checker_.largest_error()),
        gaps()};
  } catch (const Verdict& verdict) {
    return {verdict.outcome, verdict.summary, {}, verdict.mismatch};
  }

 private:
  Verification measured() const {
    std::vector<LayerCost> costs;
    if (original_.is_standard())
      costs = layer_costs(original_.model(), candidate_.model(), samples_.accepted().front().inputs, cpu_seconds_);
    Verification result = judge_similarity(checker_.similarity(), std::move(costs), options_,
                                           fmt::format("on {} set{} of {}inputs{}", checked_, checked_ == 1 ? "" : "s",
                                                       options_.data.empty() ? "made-up " : "", in_runtime()));
    result.gaps = gaps();
    return result;
  }

  std::string in_runtime() const {
    const std::shared_ptr<Runtime>& runtime = candidate_.target().runtime;
    return runtime ? " in " + runtime->title() : "";
  }

  void try_given_inputs() {
    for (const std::string& path : options_.data) {
      if (samples_.add(sampler_.read(path), {}) == nullptr)
        give_up("the original cannot run on {}: {}", path, samples_.first_failure());
      check_new_samples();
    }
    try_later_calls();
  }

  void try_later_calls() {
    if (checker_.has_state() || original_.sets_attributes()) samples_.add_later_calls();
    check_new_samples();
  }

  void try_made_up_inputs() {
    find_base();
    check_new_samples();
    const Ints& sizes = samples_.base().sizes;
    const std::int64_t limit = samples_.base().distribution.integer_limit;
    for (const auto& [low, high] : {std::pair{-2.0, -0.05}, {0.05, 1.0}, {-0.02, 0.02}})
      samples_.add({sizes, {low, high, limit}});
    // A file does not say which of its sizes must be equal, and these keep equal sizes equal.
    for (const Ints& other : {scaled(sizes, 1, 1), scaled(sizes, 2), scaled(sizes, 0, 1)}) samples_.at(other);
    samples_.explore_sizes();
    samples_.widen_confined_sizes();
    check_new_samples();
    try_later_calls();
    if (!unreached().empty()) seek_branches();
    // Activations such as ReLU6 bend only beyond the usual inputs, and integers round by their sign.
    if (const Sample* extreme = samples_.add({sizes, {-10, 10, limit, true}}))
      require_pass(*extreme, checker_.check_coarsely(*extreme));
  }

  void find_base() {
    if (const std::string reason = sampler_.unsupported_input(); !reason.empty())
      give_up("{}. Give inputs with --data FILE.npz.", reason);
    for (const Recipe& recipe : sampler_.starting_recipes(original_.examples_for(checker_.ports()))) {
      if (samples_.add(recipe) != nullptr) return;
    }
    if (original_.is_onnx() && !original_.is_standard() && !has_pytorch_operators(original_.model())) {
      give_up("ONNX Runtime neither loads the original nor runs it node by node: {}\nThere is nothing to compare with.",
              samples_.first_failure());
    }
    give_up("the original cannot run on made-up inputs: {}\nIf it needs special ones, give them with --data FILE.npz.",
            samples_.first_failure().empty() ? "they would be too large" : samples_.first_failure());
  }

  /// Tries other scales and signs, and checks those that reach a new side of an If.
  void seek_branches() {
    const Recipe& base = samples_.base();
    std::vector<Recipe> recipes{base};
    for (std::int64_t& size : recipes.front().sizes) size = std::max<std::int64_t>(size, 17);
    for (const double scale : {0.0, 0.2, 2.0, 10.0, 100.0, 1000.0}) {
      for (const auto& [low, high] : {std::pair{-1.0, 1.0}, {-1.0, 1.0}, {0.5, 1.0}, {-1.0, -0.5}})
        recipes.push_back({base.sizes, {low * scale, high * scale, scale == 0 ? 1 : base.distribution.integer_limit}});
    }
    for (const Recipe& recipe : recipes) {
      const std::optional<Tensors> inputs = sampler_.draw(recipe);
      if (!inputs) continue;
      if (branches_.reaches_more(checker_.feed_for(*inputs)) ||
          (original_branches_ && original_branches_->reaches_more(*inputs)))
        samples_.add(*inputs, recipe);
      check_new_samples();
    }
  }

  /// Those of the original count too, as the converted model may have lost a branch.
  std::vector<std::string> unreached() const {
    std::vector<std::string> sides = branches_.unreached();
    if (!original_branches_) return sides;
    const std::set<std::string> listed(sides.begin(), sides.end());
    for (const std::string& side : original_branches_->unreached()) {
      if (!listed.contains(side)) sides.push_back(side + " in the original");
    }
    return sides;
  }

  void check_new_samples() {
    for (; checked_ < samples_.accepted().size(); ++checked_) {
      const Sample& sample = samples_.accepted()[checked_];
      require_pass(sample, checker_.check(sample));
      branches_.record(checker_.feed_for(sample.inputs));
      if (original_branches_) original_branches_->record(sample.inputs);
    }
  }

  void require_pass(const Sample& sample, const std::optional<Failure>& failure) const {
    if (const std::string op = checker_.random_operator(); !op.empty()) {
      give_up(
          "the model draws random numbers ({}), so its results differ each time it runs. If an input can turn the "
          "noise off, give it with --data FILE.npz.",
          op);
    }
    if (!failure) return;
    if (failure->kind == Failure::Kind::random_reference)
      give_up(
          "the original gives other results each time it runs. If it has dropout, save it again after calling eval().");
    if (failure->is_runtime_fault) explain_runtime_fault(sample, *failure);
    if (failure->kind == Failure::Kind::error && candidate_.may_lack_kernels())
      give_up("it has operators that are not standard ONNX, and {}", failure->text);
    explain(sample, *failure);
  }

  [[noreturn]] void explain_runtime_fault(const Sample& sample, const Failure& failure) const {
    const RuntimeFault fault = reduce_runtime_fault(candidate_, checker_.feed_for(sample.inputs), checker_.comparison(),
                                                    options_, {original_.path(), candidate_.path()});
    throw Verdict{Outcome::different,
                  fmt::format("The results differ{}: {}.\nThe inputs were {}.\n{}", in_runtime(), failure.text,
                              describe(sample.inputs), fault.text),
                  fault.mismatch};
  }

  [[noreturn]] void explain(const Sample& sample, const Failure& failure) const {
    const Counterexample found{
        {original_.model(), sample.expected, original_.values(sample.inputs)},
        {candidate_.model(), failure.outputs, candidate_.values(checker_.feed_for(sample.inputs), cpu_seconds_)},
        sample.inputs};
    const Divergence divergence(found.original, found.converted, checker_.comparison());
    const Verification::Mismatch mismatch = divergence.blame(load_rules(command_));
    std::string summary = fmt::format("The results differ: {}.\nThe inputs were {}.\n{}", failure.text,
                                      describe(sample.inputs), divergence.describe(mismatch));
    if (options_.data.empty())
      summary += "\nIf the model needs special inputs, such as sorted ones, give them with --data FILE.npz.";
    if (!options_.mismatch_folder.empty())
      summary += "\n" + save_reproducer(found, divergence, checker_.comparison(), options_,
                                        {original_.path(), candidate_.path()});
    throw Verdict{Outcome::different, summary, mismatch};
  }

  /// Names the dynamic sizes that the original hardly lets vary, with one of its refusals.
  std::optional<std::string> confined_sizes() const {
    std::vector<std::string> confined;
    const Refusal* refusal = nullptr;
    for (std::size_t symbol = 0; symbol < samples_.base().sizes.size(); ++symbol) {
      if (!samples_.is_confined(symbol)) continue;
      confined.push_back(fmt::format("{} = {}", sampler_.label(symbol), fmt::join(samples_.sizes_of(symbol), " or ")));
      if (refusal == nullptr) refusal = samples_.plainest_refusal(symbol);
    }
    if (confined.empty()) return std::nullopt;
    const std::string gap = fmt::format("The runs covered only {}", fmt::join(confined, ", and "));
    if (refusal == nullptr) return gap + ": no other size could be tried.";
    std::vector<std::string> refused;
    for (const std::int64_t size : refusal->sizes)
      refused.push_back(fmt::format("{} = {}", sampler_.label(refused.size()), size));
    return fmt::format("{}: the original itself fails at the other sizes that were tried. At {}: {}", gap,
                       fmt::join(refused, ", "), refusal->reason);
  }

  std::vector<std::string> gaps() const {
    std::vector<std::string> gaps = checker_.gaps();
    for (const std::string& side : unreached()) gaps.push_back(fmt::format("No input reached {}.", side));
    if (branches_.are_hidden())
      gaps.emplace_back("Which branches the inputs reached is not known, as libtorch ran them.");
    if (std::optional<std::string> gap = confined_sizes()) gaps.push_back(*std::move(gap));
    std::ranges::move(original_.untried_inputs(checker_.ports(), options_.data), std::back_inserter(gaps));
    return gaps;
  }

  const Original& original_;
  const Candidate& candidate_;
  const WriteOptions& command_;
  const VerifyOptions& options_;
  int cpu_seconds_;
  Checker checker_;
  Sampler sampler_;
  SampleSet samples_;
  Branches branches_;
  std::optional<Branches> original_branches_;
  std::size_t checked_ = 0;
};

}  // namespace

Verification compare_runs(const Original& original, const Candidate& converted, const WriteOptions& command,
                          bool is_recast) {
  return Verifier(original, converted, command, is_recast).run();
}

}  // namespace suture::verification

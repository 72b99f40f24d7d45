// Decides which inputs to try, and what the runs prove.

#include "verify/verifier.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "formats/containers/zip.hpp"
#include "ir/placeholder.hpp"
#include "pipeline/context.hpp"
#include "support/fail.hpp"
#include "verify/branches.hpp"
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

/// The most that an output has held so far.
enum class Evidence : std::uint8_t { empty, nan, negligible, numbers };

/// Extreme inputs can show a difference where both models give finite numbers. As they are compared coarsely, they are
/// no evidence of agreement.
enum class Inputs : std::uint8_t { usual, extreme };

/// The most sets of sizes that are spent on varying symbols one by one.
constexpr std::size_t max_single_variations = 24;

/// Sizes that differ from `base` in every symbol: each in its own way, and in two ways that keep equal sizes equal.
std::vector<Ints> joint_variations(const Ints& base) {
  std::vector<Ints> variations(4, base);
  for (std::size_t symbol = 0; symbol < base.size(); ++symbol) {
    variations[0][symbol] += 1 + static_cast<std::int64_t>(symbol);
    variations[1][symbol] += 1;
    variations[2][symbol] *= 2;
    variations[3][symbol] = 1;
  }
  return variations;
}

/// Puts `outputs` in the order of `wanted`, if they have the same names.
void order_by_name(std::vector<NamedTensor>& outputs, const std::vector<NamedTensor>& wanted) {
  std::map<std::string_view, const NamedTensor*> by_name;
  for (const NamedTensor& output : outputs) by_name.emplace(output.name, &output);
  std::vector<NamedTensor> ordered;
  for (const NamedTensor& each : wanted) {
    if (const auto namesake = by_name.extract(each.name)) ordered.push_back(*namesake.mapped());
  }
  if (ordered.size() == outputs.size()) outputs = std::move(ordered);
}

bool has_finite_results(const Trial& trial) {
  return trial.failure.empty() && std::ranges::all_of(trial.tensors, is_finite, &NamedTensor::tensor);
}

/// Whether `own` fixes a size that is free in `theirs`, or ties together two that differ there.
bool is_narrower(const Type& own, const Type& theirs, std::unordered_map<Dim, Dim>& meanings) {
  if (!own.shape || !theirs.shape || own.shape->size() != theirs.shape->size()) return false;
  return !std::ranges::equal(*own.shape, *theirs.shape, [&](Dim size, Dim wanted) {
    if (wanted.is_constant()) return true;
    return !size.is_constant() && (!wanted.is_named() || meanings.emplace(size, wanted).first->second == wanted);
  });
}

class Verifier {
 public:
  Verifier(const Original& original, const Candidate& candidate, const WriteOptions& command, bool is_recast)
      : original_(original),
        candidate_(candidate),
        converted_(candidate.model()),
        command_(command),
        options_(command.verification),
        cpu_seconds_(original_.cpu_seconds() * 10),
        ports_(sort_inputs()),
        sampler_(ports_, options_.seed),
        comparison_(options_, original_.precision(), is_recast),
        branches_(converted_, cpu_seconds_),
        sizes_seen_(sampler_.symbols().size()) {
    if (original_.is_standard()) original_branches_.emplace(original_.model(), cpu_seconds_);
  }

  Verification run() try {
    if (!(options_.rtol.value_or(0) >= 0) || !(options_.atol.value_or(0) >= 0))
      fail(Status::usage, "--rtol and --atol take a number of at least 0");
    walk(*converted_.graph, [](const Node& node) {
      if (node.subgraphs().empty() && is_random(node)) {
        throw Verdict{Outcome::not_verified,
                      fmt::format("the model draws random numbers ({}), so no two runs agree.", node.signature().name)};
      }
    });
    options_.data.empty() ? try_made_up_inputs() : try_given_inputs();
    require_evidence();
    return {Outcome::same,
            fmt::format("Verified: the outputs agree with the original, run in {}, on {} set{} of inputs; the largest "
                        "difference is {:.1e}.",
                        original_.runtime(), runs_, runs_ == 1 ? "" : "s", comparison_.largest_error()),
            gaps()};
  } catch (const Verdict& verdict) {
    return {verdict.outcome,
            (verdict.outcome == Outcome::different ? "The results differ: " : "The model is not verified: ") +
                verdict.summary,
            {},
            verdict.mismatch};
  }

 private:
  /// Sets aside the buffers that export made inputs of, which get their saved values.
  std::vector<Port> sort_inputs() {
    const Graph& graph = *converted_.graph;
    std::set<std::string> outputs;
    for (std::size_t index = 0; index < graph.outputs().size(); ++index) outputs.insert(graph.output_slot(index).name);
    std::vector<Port> ports;
    for (const Value* input : graph.inputs()) {
      if (input->initializer() != nullptr) continue;
      const Tensor* saved = outputs.contains(input->name + ".next") ? original_.weight(input->name) : nullptr;
      if (saved != nullptr) {
        state_.push_back(
            {input->name, (is_complex(saved->dtype()) ? saved->as_real() : *saved).cast(input->type.dtype)});
      } else {
        ports.push_back({input->name, input->type});
      }
    }
    return ports;
  }

  std::vector<Trial> with_state(std::vector<Trial> trials) const {
    for (Trial& trial : trials) trial.tensors.insert(trial.tensors.end(), state_.begin(), state_.end());
    return trials;
  }

  void try_given_inputs() {
    for (const std::string& path : options_.data) {
      const Trial trial = sampler_.read(path);
      if (!compare_on({trial}).front())
        throw Verdict{Outcome::not_verified, fmt::format("the original cannot run on {}: {}", path, first_failure_)};
    }
  }

  void try_made_up_inputs() {
    const Recipe base = find_base();
    const std::int64_t limit = base.spread.integer_limit;
    std::vector<Recipe> recipes{
        {base.sizes, {-2, -0.05, limit}}, {base.sizes, {0.05, 1, limit}}, {base.sizes, {-0.02, 0.02, limit}}};
    for (const Ints& sizes : joint_variations(base.sizes)) add_new(recipes, sizes, base);
    try_recipes(recipes);
    try_recipes(single_variations(base));
    if (!unreached().empty()) seek_branches(base);
    try_extremes(base);
  }

  /// Activations such as ReLU6 and hardswish bend only beyond the usual inputs, and integers round by their sign.
  void try_extremes(const Recipe& base) {
    const std::optional<Trial> trial = sampler_.draw({base.sizes, {-10, 10, base.spread.integer_limit, true}});
    if (!trial) return;
    const Comparison usual = std::exchange(comparison_, comparison_.coarse());
    compare_on({*trial}, Inputs::extreme);
    comparison_ = usual;
  }

  /// Those of the original count too, as the converted model may have lost a branch.
  std::vector<std::string> unreached() const {
    std::vector<std::string> sides = branches_.unreached();
    if (!original_branches_) return sides;
    const std::set<std::string> told(sides.begin(), sides.end());
    for (const std::string& side : original_branches_->unreached()) {
      if (!told.contains(side)) sides.push_back(side + " in the original");
    }
    return sides;
  }

  /// The first sizes and spread that the original accepts.
  Recipe find_base() {
    if (const std::string obstacle = sampler_.obstacle(); !obstacle.empty()) {
      throw Verdict{Outcome::not_verified, obstacle + ". Give inputs with --data FILE.npz."};
    }
    for (const Ints& sizes : sampler_.starting_sizes(original_.examples_for(ports_))) {
      if (try_recipes({{sizes}}) != nullptr) return {sizes};
      // Perhaps an index is out of range, or a number outside its domain.
      const std::vector<Recipe> tamer{{sizes, {-2, 2, 3}}, {sizes, {0.05, 1, 2}}, {sizes, {0.05, 1, 1}}};
      if (const Recipe* accepted = try_recipes(tamer)) return *accepted;
    }
    throw Verdict{
        Outcome::not_verified,
        fmt::format(
            "the original cannot run on made-up inputs: {}\nIf it needs special ones, give them with --data FILE.npz.",
            first_failure_.empty() ? "they would be too large" : first_failure_)};
  }

  static void add_new(std::vector<Recipe>& recipes, const Ints& sizes, const Recipe& base) {
    if (sizes == base.sizes || std::ranges::count(recipes, sizes, &Recipe::sizes) > 0) return;
    // Integers may be indices into an axis that has shrunk.
    const bool is_smaller = std::ranges::count(sizes, 1) > std::ranges::count(base.sizes, 1);
    const bool has_indices = base.spread.integer_limit < Spread().integer_limit;
    recipes.push_back(
        {sizes, {base.spread.low, base.spread.high, is_smaller && has_indices ? 1 : base.spread.integer_limit}});
  }

  /// For the symbols that have not yet had a larger size, or the size 1: each alone, and with those equal to it.
  std::vector<Recipe> single_variations(const Recipe& base) const {
    std::vector<Recipe> recipes;
    for (std::size_t symbol = 0; symbol < base.sizes.size() && recipes.size() < max_single_variations; ++symbol) {
      const std::int64_t size = base.sizes[symbol];
      for (const std::int64_t other : {size * 2, std::int64_t{1}}) {
        if (other == 1 ? sizes_seen_[symbol].contains(1) : *sizes_seen_[symbol].rbegin() > size) continue;
        Ints sizes = base.sizes;
        sizes[symbol] = other;
        add_new(recipes, sizes, base);
        std::ranges::replace(sizes, size, other);
        add_new(recipes, sizes, base);
      }
    }
    return recipes;
  }

  void seek_branches(const Recipe& base) {
    Ints larger = base.sizes;
    for (std::int64_t& size : larger) size = std::max<std::int64_t>(size, 17);
    std::vector<Trial> candidates;
    const auto add = [&](const Recipe& recipe) {
      if (std::optional<Trial> trial = sampler_.draw(recipe)) candidates.push_back(*std::move(trial));
    };
    add({larger, base.spread});
    for (const double scale : {0.0, 0.2, 2.0, 10.0, 100.0, 1000.0}) {
      for (const auto& [low, high] : {std::pair{-1.0, 1.0}, {-1.0, 1.0}, {0.5, 1.0}, {-1.0, -0.5}}) {
        add({base.sizes, {low * scale, high * scale, scale == 0 ? 1 : base.spread.integer_limit}});
      }
    }
    std::vector<Trial> further = branches_.reaching_further(with_state(candidates));
    for (Trial& trial : further) trial.tensors.erase(trial.tensors.begin() + std::ssize(ports_), trial.tensors.end());
    compare_on(further);
    if (original_branches_) compare_on(original_branches_->reaching_further(candidates));
  }

  /// Gives the first that the original accepts, or null.
  const Recipe* try_recipes(const std::vector<Recipe>& recipes) {
    std::vector<Trial> trials;
    std::vector<const Recipe*> drawn;
    for (const Recipe& recipe : recipes) {
      std::optional<Trial> trial = sampler_.draw(recipe);
      if (!trial) continue;
      trials.push_back(*std::move(trial));
      drawn.push_back(&recipe);
    }
    const std::vector<bool> accepted = compare_on(trials);
    const Recipe* first = nullptr;
    for (std::size_t index = drawn.size(); index-- > 0;) {
      if (!accepted[index]) continue;
      first = drawn[index];
      for (std::size_t symbol = 0; symbol < sizes_seen_.size(); ++symbol)
        sizes_seen_[symbol].insert(first->sizes[symbol]);
    }
    return first;
  }

  /// Says which trials the original accepts, and throws a Verdict unless the converted model agrees on these.
  std::vector<bool> compare_on(const std::vector<Trial>& trials, Inputs kind = Inputs::usual) {
    if (trials.empty()) return {};
    std::vector<bool> accepted;
    std::vector<Trial> inputs;
    std::vector<Trial> expected;
    for (Trial& result : original_.run(trials)) {
      if (result.failure.empty()) {
        inputs.push_back(trials[accepted.size()]);
        expected.push_back(result);
      } else if (first_failure_.empty()) {
        first_failure_ = result.failure;
      }
      accepted.push_back(result.failure.empty());
    }
    const std::vector<Trial> feeds = with_state(inputs);
    std::vector<Trial> got = candidate_.run(feeds, cpu_seconds_);
    for (std::size_t index = 0; index < inputs.size(); ++index) {
      if (kind == Inputs::extreme && !(has_finite_results(got[index]) && has_finite_results(expected[index]))) continue;
      if (!got[index].failure.empty() && candidate_.may_lack_kernels()) {
        throw Verdict{Outcome::not_verified,
                      "the converted model has operators that are not standard ONNX. " + got[index].failure};
      }
      drop_extra_outputs(got[index].tensors);
      // PyTorch's outputs have no names of their own, and `export --output` may give them any.
      if (original_.kind() == FileKind::onnx) order_by_name(got[index].tensors, expected[index].tensors);
      if (const auto how = difference(got[index], expected[index]))
        explain(*how, inputs[index], feeds[index], expected[index], got[index]);
    }
    if (kind == Inputs::extreme) return accepted;
    for (const Trial& result : got) record_outputs(result.tensors);
    runs_ += inputs.size();
    branches_.record(feeds);
    if (original_branches_) original_branches_->record(inputs);
    return accepted;
  }

  void drop_extra_outputs(std::vector<NamedTensor>& outputs) const {
    outputs.erase(outputs.end() - std::min(std::ssize(state_), std::ssize(outputs)), outputs.end());
    if (original_.kind() == FileKind::onnx) return;
    std::erase_if(outputs, [](const NamedTensor& output) { return output.tensor.dtype() == DType::string; });
  }

  static std::string name_of(const std::vector<NamedTensor>& outputs, std::size_t index) {
    return outputs[index].name.empty() ? std::to_string(index) : outputs[index].name;
  }

  std::optional<std::string> difference(const Trial& got, const Trial& expected) {
    if (!got.failure.empty()) return fmt::format("the converted model fails: {}", got.failure);
    if (got.tensors.size() != expected.tensors.size()) {
      return fmt::format("there are {} outputs, not {}", got.tensors.size(), expected.tensors.size());
    }
    for (std::size_t index = 0; index < got.tensors.size(); ++index) {
      if (const auto how = comparison_.difference(got.tensors[index].tensor, expected.tensors[index].tensor)) {
        return fmt::format("the output {:?} {}", name_of(got.tensors, index), *how);
      }
    }
    return std::nullopt;
  }

  void record_outputs(const std::vector<NamedTensor>& outputs) {
    for (std::size_t index = 0; index < outputs.size(); ++index) {
      const Tensor& tensor = outputs[index].tensor;
      Evidence& best = outputs_[name_of(outputs, index)];
      best = std::max(best, tensor.element_count() == 0      ? Evidence::empty
                            : is_all_nan(tensor)             ? Evidence::nan
                            : comparison_.is_telling(tensor) ? Evidence::numbers
                                                             : Evidence::negligible);
    }
  }

  void require_evidence() const {
    const auto undecided = [](const std::string& what) {
      return Verdict{Outcome::not_verified,
                     what + " in both models on every input tried. Give real inputs with --data FILE.npz."};
    };
    bool has_numbers = false;
    for (const auto& [name, evidence] : outputs_) {
      if (evidence == Evidence::nan) throw undecided(fmt::format("the output {:?} is all NaN", name));
      has_numbers |= evidence >= Evidence::negligible;
    }
    if (!has_numbers) throw undecided("the outputs are empty");
  }

  [[noreturn]] void explain(const std::string& how, const Trial& inputs, const Trial& feed, const Trial& expected,
                            const Trial& got) {
    if (difference(original_.run({inputs, inputs}).back(), expected)) {
      throw Verdict{
          Outcome::not_verified,
          "the original gives other results each time it runs. If it has dropout, save it again after calling eval()."};
    }
    const Counterexample found{{original_.model(), expected.tensors, original_.values(inputs)},
                               {converted_, got.tensors, candidate_.values(feed, cpu_seconds_)},
                               inputs};
    const Divergence divergence(found.original, found.converted, comparison_);
    const Verification::Mismatch mismatch = divergence.blame(load_rules(command_));
    std::string summary =
        fmt::format("{}.\nThe inputs were {}.\n{}", how, describe(inputs), divergence.describe(mismatch));
    if (options_.data.empty())
      summary += "\nIf the model needs special inputs, such as sorted ones, give them with --data FILE.npz.";
    if (!options_.mismatch_folder.empty()) {
      summary +=
          "\n" + save_reproducer(found, divergence, comparison_, options_, {original_.path(), candidate_.path()});
    }
    throw Verdict{Outcome::different, summary, mismatch};
  }

  std::vector<std::string> gaps() const {
    std::vector<std::string> gaps;
    for (const std::string& side : unreached()) gaps.push_back(fmt::format("No input reached {}.", side));
    if (branches_.are_hidden())
      gaps.emplace_back("Which branches the inputs reached is not known, as libtorch ran them.");
    for (std::size_t symbol = 0; symbol < sizes_seen_.size(); ++symbol) {
      if (sizes_seen_[symbol].size() != 1) continue;
      gaps.push_back(fmt::format("The size {} was tried only at {}: the original ran at no other.",
                                 sampler_.label(symbol), *sizes_seen_[symbol].begin()));
    }
    for (const auto& [name, evidence] : outputs_) {
      if (evidence == Evidence::empty) gaps.push_back(fmt::format("The output {} was empty on every input.", name));
      if (evidence == Evidence::negligible) {
        gaps.push_back(
            fmt::format("The output {} was always infinite, or within --atol of 0, so it shows little.", name));
      }
    }
    for (const NamedTensor& buffer : state_)
      gaps.push_back(fmt::format("The output {}.next was not compared.", buffer.name));
    add_untried_inputs(gaps);
    return gaps;
  }

  void add_untried_inputs(std::vector<std::string>& gaps) const {
    if (original_.kind() != FileKind::onnx) return;
    std::unordered_map<Dim, Dim> meanings;
    for (const Value* input : original_.model().graph->inputs()) {
      if (input->initializer() != nullptr) continue;
      const auto port = std::ranges::find(ports_, input->name, &Port::name);
      if (port == ports_.end() || !is_narrower(port->type, input->type, meanings)) continue;
      gaps.push_back(fmt::format("The original takes {} as {}, but the converted model only as {}.", input->name,
                                 input->type, port->type));
    }
    for (const std::string& path : options_.data) {
      const Zip npz(File::open(path));
      for (const Value* weight : original_.model().graph->initializers()) {
        if (weight->is_graph_input() && npz.contains(weight->name + ".npy"))
          gaps.push_back(
              fmt::format("The array {} of {} was not fed: that input kept its default.", weight->name, path));
      }
    }
  }

  const Original& original_;
  const Candidate& candidate_;
  const Model& converted_;
  const WriteOptions& command_;
  const VerifyOptions& options_;
  int cpu_seconds_;
  std::vector<NamedTensor> state_;
  std::vector<Port> ports_;
  Sampler sampler_;
  Comparison comparison_;
  Branches branches_;
  std::optional<Branches> original_branches_;
  std::vector<std::set<std::int64_t>> sizes_seen_;
  std::map<std::string, Evidence> outputs_;
  std::size_t runs_ = 0;
  std::string first_failure_;
};

}  // namespace

Verification compare_runs(const Original& original, const Candidate& converted, const WriteOptions& command,
                          bool is_recast) {
  return Verifier(original, converted, command, is_recast).run();
}

}  // namespace suture::verification

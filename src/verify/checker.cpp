#include "verify/checker.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <range/v3/view/zip.hpp>
#include <string_view>
#include <utility>

#include "ir/bodies.hpp"
#include "ir/placeholder.hpp"
#include "support/fail.hpp"

namespace suture::verification {
namespace {

constexpr std::string_view next_suffix = ".next";

/// So many equal runs of both models make it unlikely that even a single coin flip goes unnoticed.
constexpr int runs_to_rule_out_chance = 5;

/// Puts `outputs` in the order of `wanted`, if they have the same names.
void order_by_name(Tensors& outputs, const Tensors& wanted) {
  std::map<std::string_view, const NamedTensor*> by_name;
  for (const NamedTensor& output : outputs) by_name.emplace(output.name, &output);
  Tensors ordered;
  for (const NamedTensor& each : wanted) {
    if (const auto namesake = by_name.extract(each.name)) ordered.push_back(*namesake.mapped());
  }
  if (ordered.size() == outputs.size()) outputs = std::move(ordered);
}

/// The tensor as an input of this dtype takes it: complex numbers as pairs, and floats in its precision.
Tensor converted_to(Tensor tensor, DType dtype) {
  if (is_complex(tensor.dtype()) && !is_complex(dtype)) tensor = tensor.as_real();
  return is_floating(tensor.dtype()) && is_floating(dtype) ? tensor.cast(dtype) : tensor;
}

Ints squeezed(Ints shape) {
  std::erase(shape, 1);
  return shape;
}

bool are_finite(const Tensors& tensors) { return std::ranges::all_of(tensors, is_finite, &NamedTensor::tensor); }

}  // namespace

Checker::Checker(const Reference& reference, const Candidate& candidate, const VerifyOptions& options, Allowed allowed,
                 int cpu_seconds)
    : reference_(&reference),
      worker_(candidate.start(cpu_seconds)),
      allowed_(allowed),
      comparison_(options, reference.precision(), allowed.other_float_dtypes) {
  if (!(options.rtol.value_or(0) >= 0) || !(options.atol.value_or(0) >= 0))
    fail(Status::usage, "--rtol and --atol take a number of at least 0");
  sort_inputs(*candidate.model().graph);
  for (const Graph* body : bodies_of(candidate.model())) {
    walk(*body, [&](const Node& node) {
      if (node.subgraphs().empty() && is_random(node)) random_operator_ = node.signature().name;
    });
  }
}

void Checker::sort_inputs(const Graph& graph) {
  std::map<std::string, const Value*> by_next_name;
  for (const Value* input : graph.inputs()) by_next_name.emplace(input->name + std::string(next_suffix), input);
  std::set<const Value*> stateful;
  for (std::size_t index = 0; index < graph.outputs().size(); ++index) {
    const auto input = by_next_name.find(graph.output_slot(index).name);
    const auto saved = input != by_next_name.end() ? reference_->saved_state(input->second->name) : std::nullopt;
    if (!saved) continue;
    state_.push_back({input->second->name, converted_to(*saved, input->second->type.dtype)});
    stateful.insert(input->second);
  }
  for (const Value* input : graph.inputs()) {
    if (input->initializer() == nullptr && !stateful.contains(input)) ports_.push_back({input->name, input->type});
  }
}

Tensors Checker::feed_for(const Tensors& inputs) const {
  Tensors feed;
  for (const auto& [port, input] : ranges::views::zip(ports_, inputs))
    feed.push_back({port.name, converted_to(input.tensor, port.type.dtype)});
  feed.insert(feed.end(), state_.begin(), state_.end());
  return feed;
}

std::optional<Failure> Checker::check(const Sample& sample) {
  const RunResult got = worker_->run(feed_for(sample.inputs));
  std::optional<Failure> failure = judge(sample, got, comparison_);
  if (!failure && !is_random_) record_evidence(sample, got.tensors);
  return failure;
}

std::optional<Failure> Checker::check_coarsely(const Sample& sample) {
  const RunResult got = worker_->run(feed_for(sample.inputs));
  if (!got.failure.empty() || !are_finite(got.tensors) || !are_finite(sample.expected)) return std::nullopt;
  Comparison coarse = comparison_.coarse();
  return judge(sample, got, coarse);
}

std::optional<std::vector<Checker::Output>> Checker::pair_up(Tensors got, Tensors expected) {
  if (got.size() < state_.size()) return std::nullopt;
  const Tensors next(got.end() - std::ssize(state_), got.end());
  got.erase(got.end() - std::ssize(state_), got.end());
  std::vector<Output> next_states;
  if (reference_->is_onnx()) {
    order_by_name(got, expected);
  } else {
    std::erase_if(got, [](const NamedTensor& output) { return output.tensor.dtype() == DType::string; });
    for (const auto& [state, output] : ranges::views::zip(state_, next)) {
      const auto known = std::ranges::find(expected, state.name + std::string(next_suffix), &NamedTensor::name);
      if (known != expected.end()) next_states.push_back({known->name, output.tensor, known->tensor});
    }
    std::erase_if(expected, [](const NamedTensor& output) { return !output.name.empty(); });
  }
  if (got.size() != expected.size()) return std::nullopt;

  std::vector<Output> outputs;
  for (const auto& [own, wanted] : ranges::views::zip(got, expected))
    outputs.push_back({own.name.empty() ? std::to_string(outputs.size()) : own.name, own.tensor, wanted.tensor});
  outputs.insert(outputs.end(), next_states.begin(), next_states.end());
  for (auto& [name, own, wanted] : outputs) {
    if (is_complex(wanted.dtype()) && !is_complex(own.dtype())) wanted = wanted.as_real();
    if (allowed_.squeezed_axes && own.shape().size() != wanted.shape().size() &&
        squeezed(own.shape()) == squeezed(wanted.shape())) {
      squeezed_.insert(name);
      own = own.reshaped(wanted.shape());
    }
  }
  return outputs;
}

std::optional<Failure> Checker::judge(const Sample& sample, const RunResult& got, Comparison& comparison) {
  if (!got.failure.empty()) return Failure{Failure::Kind::error, "the converted model fails: " + got.failure};
  const auto run_reference = [&] { return reference_->run(sample.inputs); };
  // The inputs may turn the noise off, so a random operator alone does not rule out a comparison.
  is_random_ =
      is_random_ || (!random_operator_.empty() && !(repeats([&] { return worker_->run(feed_for(sample.inputs)); },
                                                            got.tensors, runs_to_rule_out_chance) &&
                                                    repeats(run_reference, sample.expected, runs_to_rule_out_chance)));
  const auto failure = [&](std::string text) {
    const bool is_chance = random_operator_.empty() && !repeats(run_reference, sample.expected, 1);
    return Failure{is_chance ? Failure::Kind::random_reference : Failure::Kind::different, std::move(text),
                   got.tensors};
  };

  const std::optional<std::vector<Output>> outputs = pair_up(got.tensors, sample.expected);
  if (!outputs) {
    const auto is_output = [&](const NamedTensor& each) { return reference_->is_onnx() || each.name.empty(); };
    return failure(fmt::format("there are {} outputs, not {}", std::ssize(got.tensors) - std::ssize(state_),
                               std::ranges::count_if(sample.expected, is_output)));
  }
  for (const auto& [name, own, wanted] : *outputs) {
    std::optional<std::string> how = comparison.type_difference(own, wanted);
    if (!how && !is_random_) how = comparison.difference(own, wanted);
    if (how) return failure(fmt::format("the output {:?} {}", name, *how));
  }
  return std::nullopt;
}

bool Checker::repeats(const std::function<RunResult()>& run, const Tensors& first, int count) const {
  Comparison comparison = comparison_;
  const auto agree = [&](const NamedTensor& a, const NamedTensor& b) {
    return !comparison.difference(a.tensor, b.tensor);
  };
  while (count > 0 && std::ranges::equal(run().tensors, first, agree)) --count;
  return count == 0;
}

void Checker::record_evidence(const Sample& sample, const Tensors& got) {
  for (const auto& [name, own, wanted] : pair_up(got, sample.expected).value_or(std::vector<Output>())) {
    Evidence& best = evidence_[name];
    if (best == Evidence::numbers || own.element_count() == 0) continue;
    best = std::max(best, is_all_nan(own)                 ? Evidence::nan
                          : comparison_.exceeds_atol(own) ? Evidence::numbers
                                                          : Evidence::negligible);
  }
}

std::string Checker::missing_evidence() const {
  bool has_numbers = false;
  for (const auto& [name, evidence] : evidence_) {
    if (evidence == Evidence::nan)
      return fmt::format("the output {:?} is all NaN in both models on every input tried", name);
    has_numbers |= evidence >= Evidence::negligible;
  }
  return has_numbers ? "" : "the outputs are empty in both models on every input tried";
}

std::vector<std::string> Checker::gaps() const {
  std::vector<std::string> gaps;
  for (const auto& [name, evidence] : evidence_) {
    if (evidence == Evidence::empty) gaps.push_back(fmt::format("The output {} was empty on every input.", name));
    if (evidence == Evidence::negligible)
      gaps.push_back(
          fmt::format("The output {} was always infinite, or within --atol of 0, so it shows little.", name));
  }
  for (const std::string& name : squeezed_) {
    gaps.push_back(
        fmt::format("In PyTorch the output {} loses an axis whose size happens to be 1. In ONNX it has the "
                    "same axes at every size. To be rid of this, give squeeze() an axis.",
                    name));
  }
  return gaps;
}

}  // namespace suture::verification

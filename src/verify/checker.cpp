#include "verify/checker.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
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

/// What stands for state that starts as None or as an empty tensor.
Tensor smallest_zeros(const Type& type) {
  Ints sizes;
  for (const Dim size : type.shape.value_or(Shape{})) sizes.push_back(size.constant().value_or(0));
  const auto count = element_count(Shape(sizes.begin(), sizes.end())).constant().value_or(0);
  return Tensor::from_ints(DType::int64, sizes, Ints(count)).cast(type.dtype);
}

Ints squeezed(Ints shape) {
  std::erase(shape, 1);
  return shape;
}

/// On inputs that are far from the usual ones a model may overflow. Rounding then decides where, and to what.
bool both_overflow(const OutputPair& output) {
  return !is_finite(output.got) && !is_finite(output.expected) && largest_magnitude(output.expected) < 0 &&
         largest_difference(output.got, output.expected) > 0;
}

bool are_finite(const Tensors& tensors) { return std::ranges::all_of(tensors, is_finite, &NamedTensor::tensor); }

Comparison comparison_for(const Reference& reference, const TargetRuntime& target, const VerifyOptions& options,
                          Allowed allowed) {
  const DType precision = narrower(reference.precision(), target.is_by_value ? DType::float32 : DType::undefined);
  return Comparison(options, precision, allowed.other_float_dtypes || target.is_by_value)
      .with_least_rtol(target.tolerance);
}

}  // namespace

Checker::Checker(const Reference& reference, const Candidate& candidate, const VerifyOptions& options, Allowed allowed,
                 int cpu_seconds)
    : reference_(&reference),
      target_(candidate.target()),
      may_lack_kernels_(candidate.may_lack_kernels()),
      worker_(candidate.start(cpu_seconds, Session::Optimize::as_users_do)),
      allowed_(allowed),
      comparison_(comparison_for(reference, target_, options, allowed)),
      rounding_(reference, candidate.model()) {
  if (!(options.rtol.value_or(0) >= 0) || !(options.atol.value_or(0) >= 0))
    fail(Status::usage, "--rtol and --atol take a number of at least 0");
  if (target_.runtime) second_opinion_ = std::exchange(worker_, candidate.start_in_target());
  if (rounding_.is_quantized() && !target_.runtime)
    plain_worker_ = candidate.start(cpu_seconds, Session::Optimize::not_at_all);
  require_valid_floors(options);
  is_lossy_ = options.is_lossy();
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
    const Type& type = input->second->type;
    state_.push_back(
        {input->second->name, saved->element_count() == 0 ? smallest_zeros(type) : converted_to(*saved, type.dtype)});
    if (target_.is_by_value) state_.back().tensor = cast_if_exact(state_.back().tensor, type.dtype);
    stateful.insert(input->second);
  }
  for (const Value* input : graph.inputs()) {
    if (input->initializer() == nullptr && !stateful.contains(input)) ports_.push_back({input->name, input->type});
  }
}

Tensors Checker::feed_for(const Tensors& inputs) const {
  Tensors feed;
  for (const auto& [port, input] : ranges::views::zip(ports_, inputs)) {
    const Tensor tensor = converted_to(input.tensor, port.type.dtype);
    feed.push_back({port.name, target_.is_by_value ? cast_if_exact(tensor, port.type.dtype) : tensor});
  }
  feed.insert(feed.end(), state_.begin(), state_.end());
  return feed;
}

RunResult Checker::run(Worker& worker, const Sample& sample) const {
  RunResult result;
  for (const Tensors& inputs : sample.calls()) {
    Tensors feed = feed_for(inputs);
    for (std::size_t back = 1; back <= std::min(state_.size(), result.tensors.size()); ++back)
      feed[feed.size() - back].tensor = result.tensors[result.tensors.size() - back].tensor;
    result = worker.run(feed);
    if (!result.failure.empty()) break;
  }
  return result;
}

std::optional<Failure> Checker::check(const Sample& sample) {
  const RunResult got = run(*worker_, sample);
  std::optional<Failure> failure = judge(sample, got, comparison_);
  if (!failure && !is_random_) record_evidence(sample, got.tensors);
  return attributed(sample, std::move(failure), comparison_);
}

std::optional<Failure> Checker::check_coarsely(const Sample& sample) {
  const RunResult got = run(*worker_, sample);
  if (!got.failure.empty() || !are_finite(got.tensors) || !are_finite(sample.expected)) return std::nullopt;
  return attributed(sample, judge(sample, got, comparison_.coarse()), comparison_.coarse());
}

std::optional<Failure> Checker::attributed(const Sample& sample, std::optional<Failure> failure,
                                           const Comparison& comparison) {
  if (!failure || !second_opinion_) return failure;
  const std::optional<Failure> second = judge(sample, run(*second_opinion_, sample), comparison);
  if (second) return second->kind == Failure::Kind::error && may_lack_kernels_ ? failure : second;
  failure->is_runtime_fault = true;
  return failure;
}

std::optional<std::vector<OutputPair>> Checker::pair_up(Tensors got, Tensors expected) {
  if (got.size() < state_.size()) return std::nullopt;
  const Tensors next(got.end() - std::ssize(state_), got.end());
  got.erase(got.end() - std::ssize(state_), got.end());
  std::vector<OutputPair> next_states;
  if (reference_->is_onnx()) {
    order_by_name(got, expected);
  } else {
    std::erase_if(got, [](const NamedTensor& output) { return output.tensor.dtype() == DType::string; });
    for (const auto& [state, output] : ranges::views::zip(state_, next)) {
      const auto known = std::ranges::find(expected, state.name + std::string(next_suffix), &NamedTensor::name);
      if (known != expected.end())
        next_states.push_back(
            {known->name, output.tensor, known->tensor, static_cast<std::size_t>(known - expected.begin())});
    }
    std::erase_if(expected, [](const NamedTensor& output) { return !output.name.empty(); });
  }
  if (got.size() != expected.size()) return std::nullopt;

  std::vector<OutputPair> outputs;
  for (const auto& [own, wanted] : ranges::views::zip(got, expected))
    outputs.push_back(
        {own.name.empty() ? std::to_string(outputs.size()) : own.name, own.tensor, wanted.tensor, outputs.size()});
  outputs.insert(outputs.end(), next_states.begin(), next_states.end());
  for (auto& [name, own, wanted, position] : outputs) {
    if (is_complex(wanted.dtype()) && !is_complex(own.dtype())) wanted = wanted.as_real();
    if (target_.is_by_value && !(is_floating(own.dtype()) && is_floating(wanted.dtype())))
      own = cast_if_exact(own, wanted.dtype());
    if (allowed_.squeezed_axes && own.shape().size() != wanted.shape().size() &&
        squeezed(own.shape()) == squeezed(wanted.shape())) {
      squeezed_.insert(name);
      own = own.reshaped(wanted.shape());
    }
  }
  return outputs;
}

std::optional<Failure> Checker::judge(const Sample& sample, const RunResult& got, const Comparison& comparison) {
  if (!got.failure.empty()) return Failure{Failure::Kind::error, "the converted model fails: " + got.failure};
  const auto run_reference = [&] { return reference_->run_in_a_row(sample.calls()).back(); };
  // The inputs may turn the noise off, so a random operator alone does not rule out a comparison.
  is_random_ = is_random_ || (!random_operator_.empty() &&
                              !(repeats([&] { return run(*worker_, sample); }, got.tensors, runs_to_rule_out_chance) &&
                                repeats(run_reference, sample.expected, runs_to_rule_out_chance)));
  const auto failure = [&](std::string text) {
    if (!sample.earlier_calls.empty())
      text = fmt::format("in call {} of a row, {}", sample.earlier_calls.size() + 1, text);
    const bool is_chance = random_operator_.empty() && !repeats(run_reference, sample.expected, 1);
    return Failure{is_chance ? Failure::Kind::random_reference : Failure::Kind::different, std::move(text),
                   got.tensors};
  };

  const std::optional<std::vector<OutputPair>> outputs = pair_up(got.tensors, sample.expected);
  if (!outputs) {
    const auto is_output = [&](const NamedTensor& each) { return reference_->is_onnx() || each.name.empty(); };
    return failure(fmt::format("there are {} outputs, not {}", std::ssize(got.tensors) - std::ssize(state_),
                               std::ranges::count_if(sample.expected, is_output)));
  }
  for (const OutputPair& output : *outputs) {
    std::optional<std::string> how = comparison.type_difference(output.got, output.expected);
    const bool compares_elements = !is_random_ && (!is_lossy_ || comparison_.has_given_tolerance());
    if (!how && compares_elements && (sample.index == 0 || !both_overflow(output))) {
      how = comparison.difference(output.got, output.expected);
      if (how && !comparison_.has_given_tolerance() && is_rounding(sample, output, comparison)) continue;
    }
    if (how) return failure(fmt::format("the output {:?} {}", output.name, *how));
  }
  return std::nullopt;
}

bool Checker::is_rounding(const Sample& sample, const OutputPair& output, const Comparison& comparison) {
  if (rounding_.explains(sample, output, comparison)) return true;
  if (!plain_worker_ || rounding_.is_gross(output)) return false;
  // ONNX Runtime fuses quantized layers into integer kernels, which round the bias too. That is not the file's doing.
  const auto plain = pair_up(run(*plain_worker_, sample).tensors, sample.expected).value_or(std::vector<OutputPair>());
  const auto same = std::ranges::find(plain, output.position, &OutputPair::position);
  if (same == plain.end() || comparison.type_difference(same->got, same->expected)) return false;
  return !comparison.difference(same->got, same->expected) || rounding_.explains(sample, *same, comparison);
}

bool Checker::repeats(const std::function<RunResult()>& run, const Tensors& first, int count) const {
  const auto agree = [&](const NamedTensor& a, const NamedTensor& b) {
    return !comparison_.difference(a.tensor, b.tensor);
  };
  while (count > 0 && std::ranges::equal(run().tensors, first, agree)) --count;
  return count == 0;
}

void Checker::record_evidence(const Sample& sample, const Tensors& got) {
  for (const OutputPair& output : pair_up(got, sample.expected).value_or(std::vector<OutputPair>())) {
    Evidence& seen = evidence_[output.name];
    if (output.got.element_count() == 0 || both_overflow(output)) continue;
    if (is_lossy_) meter_.add(output);
    seen.has_elements = true;
    seen.is_all_nan = seen.is_all_nan && is_all_nan(output.expected);
    const bool has_floats =
        is_floating(output.got.dtype()) && output.got.has_numbers() && output.expected.has_numbers();
    seen.scale = std::max(seen.scale, has_floats ? largest_magnitude(output.expected) : HUGE_VAL);
    seen.atol = comparison_.atol_for(output.got.dtype());
    if (const double error = has_floats && !is_lossy_ ? largest_difference(output.got, output.expected) : 0;
        error > seen.largest_error) {
      seen.largest_error = error;
      seen.worst.emplace(&sample, output);
    }
  }
}

std::optional<std::string> Checker::check_small_outputs() {
  for (auto& [name, seen] : evidence_) {
    const double atol = seen.scale / 100;
    if (is_lossy_ || comparison_.has_given_atol() || !seen.worst || atol <= 0 || atol >= seen.atol) continue;
    const auto& [sample, output] = *seen.worst;
    const Comparison strict = comparison_.with_atol(atol);
    const std::optional<std::string> how = strict.difference(output.got, output.expected);
    if (!how || is_rounding(*sample, output, strict)) continue;
    if (!rounding_.is_noise(*sample, output))
      return fmt::format("the output {:?} never exceeds {:.1e}, and at that scale it {}", name, seen.scale, *how);
    seen.scale = 0;
  }
  return std::nullopt;
}

double Checker::largest_error() const {
  double largest = 0;
  for (const auto& [name, seen] : evidence_) largest = std::max(largest, seen.largest_error);
  return largest;
}

std::string Checker::missing_evidence() const {
  bool has_numbers = false;
  for (const auto& [name, seen] : evidence_) {
    if (seen.has_elements && seen.is_all_nan)
      return fmt::format("the output {:?} is all NaN in both models on every input tried", name);
    has_numbers |= seen.scale > 0 || (seen.scale == 0 && comparison_.has_given_atol());
  }
  return has_numbers ? "" : "the outputs are empty, zero or infinite in both models on every input tried";
}

std::vector<std::string> Checker::gaps() const {
  std::vector<std::string> gaps;
  if (!target_.gap.empty()) gaps.push_back(target_.gap);
  for (const auto& [name, seen] : evidence_) {
    if (!seen.has_elements) {
      gaps.push_back(fmt::format("The output {} was empty on every input.", name));
    } else if (comparison_.has_given_atol() && seen.scale > 0 && seen.scale <= seen.atol) {
      gaps.push_back(fmt::format("The output {} was always within --atol of 0, so it shows little.", name));
    }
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

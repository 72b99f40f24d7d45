#include "verify/live.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <range/v3/view/zip.hpp>
#include <utility>

#include "run/onnx_worker.hpp"
#include "verify/from_example.hpp"
#include "verify/reduce.hpp"

namespace suture::verification {

LiveVerifier::LiveVerifier(std::unique_ptr<Reference> model, Sample example, ShapesAt shapes_at, VerifyOptions options,
                           TargetRuntime target)
    : model_(std::move(model)),
      shapes_at_(std::move(shapes_at)),
      options_(std::move(options)),
      target_(std::move(target)),
      random_(options_.seed),
      samples_(*model_, [this](const Recipe& recipe) { return draw(recipe); }) {
  samples_.accept(std::move(example));
}

std::optional<Tensors> LiveVerifier::draw(const Recipe& recipe) {
  const std::optional<std::vector<Ints>> shapes = shapes_at_(recipe.sizes);
  if (!shapes) return std::nullopt;
  Tensors inputs;
  for (const auto& [example, shape] : ranges::views::zip(samples_.accepted().front().inputs, *shapes))
    inputs.push_back({example.name, from_example(example, shape, recipe.scale, random_)});
  return inputs;
}

void LiveVerifier::explore_values(const Model& model) {
  const bool has_if = any_node(*model.graph, [](const Node& node) { return node.is("If"); });
  const bool has_loop = any_node(*model.graph, [](const Node& node) { return node.is("Loop"); });
  // Other scales reach other branches, but a loop may never end on inputs that are far from the example.
  for (const double scale : has_if && !has_loop ? Reals{1, 1.5, -1.5, 0.01, 10, -10} : Reals{1}) {
    if (tried_scales_.insert(scale).second) samples_.add({.sizes = samples_.base().sizes, .scale = scale});
  }
}

LiveVerdict LiveVerifier::verify(const Model& model, const std::string& path, const std::vector<Axis>& fixed,
                                 bool is_recast) {
  Report ignored;
  const Model written = read_onnx(path, ignored);
  explore_values(written);
  Checker checker(*model_, {written, path, target_}, options_, {is_recast, true}, cpu_seconds_for(written) * 10);
  if (checker.has_state()) samples_.add_later_calls();
  LiveVerdict verdict;
  for (const Sample& sample : samples_.accepted()) {
    const auto has_varied = [&](const Axis& axis) {
      const auto size_in = [&](const Sample& each) {
        return each.inputs.at(axis.first).tensor.shape().at(axis.second);
      };
      return size_in(sample) != size_in(samples_.accepted().front());
    };
    if (std::ranges::any_of(fixed, has_varied) || !(sample.earlier_calls.empty() || checker.has_state())) continue;
    std::optional<Failure> failure = checker.check(sample);
    if (!failure) {
      verdict.passed.push_back(sample.index);
      continue;
    }
    if (failure->kind == Failure::Kind::random_reference)
      failure->text = "the model draws random numbers, or keeps state outside the module, and the ONNX model does not";
    // Most runtimes refuse empty tensors, and the caller weighs such errors itself.
    const auto is_empty = [](const NamedTensor& input) { return input.tensor.element_count() == 0; };
    if (failure->kind == Failure::Kind::error && sample.index > 0 && std::ranges::any_of(sample.inputs, is_empty))
      failure->is_runtime_fault = false;
    if (failure->is_runtime_fault) {
      // Only the model in memory knows the source lines.
      const RuntimeFault fault = reduce_runtime_fault({model, path, target_}, checker.feed_for(sample.inputs),
                                                      checker.comparison(), options_, {});
      failure->text += ".\n" + fault.text;
    }
    verdict.failed.push_back({sample.index, *failure});
    if (failure->kind != Failure::Kind::error || failure->is_runtime_fault || sample.index == 0) return verdict;
  }
  if (const std::optional<std::string> how = checker.check_small_outputs()) {
    verdict.failed.push_back({0, {Failure::Kind::different, *how}});
    return verdict;
  }
  verdict.gaps = checker.gaps();
  verdict.is_random = !checker.random_operator().empty();
  const std::string missing = verdict.is_random ? "the model draws random numbers" : checker.missing_evidence();
  verdict.proves_values = missing.empty();
  if (!missing.empty())
    verdict.gaps.push_back(fmt::format("Not verified: {}, so only shapes were checked, not values.", missing));
  return verdict;
}

}  // namespace suture::verification

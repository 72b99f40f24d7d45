#include "verify/live.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <range/v3/view/zip.hpp>
#include <ranges>
#include <unordered_set>
#include <utility>

#include "ir/ops/traits.hpp"
#include "run/onnx_worker.hpp"
#include "verify/from_example.hpp"
#include "verify/reduce.hpp"

namespace suture::verification {
namespace {

/// Smaller models load at once either way.
constexpr std::uint64_t least_external_bytes = 64 << 20;

/// Whether the sizes of the graph's inputs determine those of the value.
bool is_sized_by_inputs(const Value& value, const std::vector<Dim>& input_symbols) {
  const auto is_given = [&](Dim symbol) { return std::ranges::count(input_symbols, symbol) > 0; };
  return value.type.shape && std::ranges::all_of(*value.type.shape, [&](Dim size) {
           return size.is_named() && std::ranges::all_of(size.symbols(), is_given);
         });
}

/// False if sizes and integer inputs alone decide every If. The inputs after the first `input_count` are state, which
/// floats may have set in an earlier call.
bool may_branch_on_floats(const Graph& graph, std::size_t input_count) {
  std::vector<Dim> symbols;
  std::unordered_set<const Value*> seen;
  for (const Value* input : graph.inputs() | std::views::take(input_count)) {
    for (const Dim size : input->type.shape.value_or(Shape{}))
      std::ranges::copy(size.symbols(), std::back_inserter(symbols));
    if (is_integer(input->type.dtype) || input->type.dtype == DType::boolean) seen.insert(input);
  }
  std::vector<Value*> pending;
  walk(graph, [&](const Node& node) {
    if (node.is("If")) pending.push_back(node.input(0));
  });
  while (!pending.empty()) {
    const Value* value = pending.back();
    pending.pop_back();
    if (value == nullptr || !seen.insert(value).second) continue;
    if (value->is_graph_input()) return true;
    const Node* node = value->producer();
    if (node == nullptr || (has_trait(*node, trait::reads_shape) && is_sized_by_inputs(*node->input(0), symbols)))
      continue;
    std::ranges::copy(operands(*node), std::back_inserter(pending));
  }
  return false;
}

}  // namespace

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
  const Tensors& example = samples_.accepted().front().inputs;
  const bool has_branches = may_branch_on_floats(*model.graph, example.size());
  const bool has_loop = any_node(*model.graph, [](const Node& node) { return node.is("Loop"); });
  // Other scales reach other branches, but a loop may never end on inputs that are far from the example.
  for (const double scale : has_branches && !has_loop ? Reals{1, 1.5, -1.5, 0.01, 10, -10} : Reals{1}) {
    if (!tried_scales_.insert(scale).second) continue;
    const Recipe recipe{.sizes = samples_.base().sizes, .scale = scale};
    // Token ids come out as they are in the example.
    std::optional<Tensors> inputs = draw(recipe);
    if (inputs && !std::ranges::equal(*inputs, example, {}, &NamedTensor::tensor, &NamedTensor::tensor))
      samples_.add(*std::move(inputs), recipe);
  }
}

bool LiveVerifier::prefers_external_data(const Model& model) const {
  std::uint64_t bytes = 0;
  for (const Value* weight : model.graph->initializers()) bytes += weight->initializer()->byte_count();
  return !target_.runtime && bytes >= least_external_bytes;
}

LiveVerdict LiveVerifier::verify(const Model& model, const std::string& path, const std::vector<Axis>& fixed,
                                 bool is_recast) {
  Report ignored;
  const Model written = read_onnx(path, ignored);
  explore_values(model);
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

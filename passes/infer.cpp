// The `infer` command's pass, and the plain inference that other commands start with.

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "formats/input_spec.hpp"
#include "ir/bodies.hpp"
#include "ir/dim/relations.hpp"
#include "passes/lower/placeholder_types.hpp"
#include "pipeline/pass.hpp"
#include "support/fail.hpp"

namespace suture {
namespace {

void resize_input(Graph& graph, const std::string& text) {
  const InputSpec spec = parse_input_spec(text);
  const auto found = std::ranges::find(graph.inputs(), spec.name, &Value::name);
  if (found == graph.inputs().end()) {
    fail(Status::usage, "--input {}: the model has no input {}. Its inputs are: {}", text, spec.name,
         fmt::join(graph.inputs() | std::views::transform(&Value::name), ", "));
  }
  Type& type = (*found)->type;
  if (!type.is_tensor() || (spec.dtype && spec.dtype != type.dtype)) {
    fail(Status::usage, "--input {}: {} is {}, and only its sizes can change", text, spec.name, type);
  }
  if (!spec.shape) fail(Status::usage, "--input {}: give its sizes too, as in {}:{}", text, spec.name, type);
  if (type.shape && type.shape->size() != spec.shape->size()) {
    fail(Status::usage, "--input {}: {} has {} axes: it is {}", text, spec.name, type.shape->size(), type);
  }
  type.shape = spec.shape;
}

/// A file can say that two sizes are equal only by name. These are the names that ONNX's own inference makes up.
void name_fresh_sizes(Graph& graph) {
  std::unordered_set<Dim> taken;
  for (Value* value : inputs_and_results(graph)) {
    const Type& type = value->type;
    if (type.shape) std::ranges::copy_if(*type.shape, std::inserter(taken, taken.end()), &Dim::is_named);
  }
  std::size_t count = 0;
  std::unordered_map<Dim, Dim> names;
  const auto named = [&](Dim size) {
    if (size.is_named()) return size;
    const auto [entry, is_new] = names.try_emplace(size);
    while (is_new && (entry->second == 0 || taken.contains(entry->second)))
      entry->second = Dim::symbol(fmt::format("unk__{}", count++));
    return entry->second;
  };
  for (Value* value : inputs_and_results(graph)) {
    Type& type = value->type;
    if (!type.shape) continue;
    for (Dim& size : *type.shape) {
      if (!size.is_named()) size = follows_from_sizes(size) ? size.substitute(named) : named(size);
    }
  }
}

[[noreturn]] void reject(const std::vector<Contradiction>& contradictions) {
  constexpr std::size_t max_shown = 10;
  std::string text;
  for (const auto& [node, message] : contradictions | std::views::take(max_shown))
    text += fmt::format("\n  {}: {}", place_of(*node), message);
  if (contradictions.size() > max_shown) text += fmt::format("\n  and {} more", contradictions.size() - max_shown);
  fail(Status::model,
       "the model cannot run with inputs of these types:{}\n`suture check` tells whether `suture fix` can mend it.",
       text);
}

void note_untyped_values(const Graph& graph, Report& report) {
  std::size_t count = 0;
  const Node* first = nullptr;
  walk(graph, [&](const Node& node) {
    if (node.signature().domain == "prim") return;
    count += std::ranges::count_if(node.outputs(), [](const Value* output) {
      return !output->uses().empty() && !output->type.element && !output->type.is_ranked();
    });
    if (count > 0 && !first) first = &node;
  });
  if (first)
    report.note(
        fmt::format("The rank or dtype of {} of the values is unknown, starting at {}.", count, place_of(*first)));
}

void annotate(Model& model, Context& context) {
  const Settings& options = context.settings;
  Graph& graph = *model.graph;
  for (const std::string& spec : options.inputs) resize_input(graph, spec);
  const auto contradictions = infer_with_placeholders(model, options);
  if (!contradictions.empty()) reject(contradictions);
  // What an output declared was for the old sizes.
  for (std::size_t index = 0; index < graph.outputs().size() && !options.inputs.empty(); ++index) {
    if (std::optional<Shape>& shape = graph.output_slot(index).declared.shape)
      std::ranges::generate(*shape, Dim::fresh);
  }
  name_fresh_sizes(graph);
  note_untyped_values(graph, context.report);
}

const RegisterPass annotating{{
    .name = "annotate",
    .guarantee = "every value has the dtype and shape that follow from the inputs, with a name for each size",
    .run = annotate,
}};

const RegisterPass inferring{{
    .name = "infer",
    .guarantee = "the types are inferred, whatever the file declared",
    .run = [](Model& model, Context& context) { infer_with_placeholders(model, context.settings); },
    .changes_graph = false,
}};

}  // namespace
}  // namespace suture

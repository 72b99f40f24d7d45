// What keeps a model from running in a target that the user has named.

#include <fmt/ranges.h>

#include <algorithm>

#include "analysis/validate/validate.hpp"
#include "ir/example_sizes.hpp"

namespace suture {
namespace {

constexpr std::string_view rewrite_it =
    "Change that part of the model, or give an equivalent form in a target file that extends this one.";

bool is_dynamic(const Value& input) {
  return input.initializer() == nullptr && !(input.type.shape && constant_sizes(*input.type.shape));
}

/// The example's sizes, and a blank such as `<batch>` for each that is not known.
std::string suggested_sizes(const Type& type, const ExampleSizes& examples) {
  if (!type.shape) return "<sizes>";
  std::vector<std::string> sizes;
  for (const Dim size : *type.shape) {
    const std::optional<std::int64_t> known = size_in_example(size, examples);
    sizes.push_back(known ? fmt::to_string(*known) : fmt::format("<{}>", size.is_named() ? format_as(size) : "size"));
  }
  return fmt::to_string(fmt::join(sizes, ","));
}

Diagnostic dynamic_input(const Value& input, const ExampleSizes& examples, const Target& target) {
  return {&fault::target_sizes, nullptr, "input " + input.name,
          fmt::format("{} needs fixed sizes, and {} is {}", target.name, input.name, input.type),
          fmt::format("Pass --input '{}:{}[{}]', with your sizes, to `suture export` or `suture edit`.", input.name,
                      input.type.dtype, suggested_sizes(input.type, examples))};
}

void judge_port(const std::string& place, const Type& type, const Target& target, std::vector<Diagnostic>& found) {
  if (!type.is_tensor() || lacks_dtype(type) || target.has_dtype(type.dtype)) return;
  found.push_back({&fault::target_dtype, nullptr, place, fmt::format("{} has no {}", target.name, type.dtype),
                   "Give it another dtype in the model, or with `suture edit`."});
}

std::optional<Objection> objection_to_version(const Node& node, int opset) {
  const Signature& signature = node.signature();
  if (signature.family != Signature::Family::onnx || !signature.domain.empty()) return std::nullopt;
  if (&signature == onnx_signature(signature.op_type, opset)) return std::nullopt;
  return Objection{&fault::target_opset, fmt::format("opset {} cannot hold this {}", opset, signature.name)};
}

}  // namespace

std::vector<Diagnostic> find_blockers(const Model& model, const Target& target) {
  std::vector<Diagnostic> found;
  const Graph& graph = *model.graph;
  for (const Value* input : graph.inputs()) {
    if (target.fixed_sizes && is_dynamic(*input)) found.push_back(dynamic_input(*input, example_sizes(model), target));
  }
  const bool awaits_sizes = !found.empty();
  for (const Value* input : graph.inputs()) judge_port("input " + input->name, input->type, target, found);
  walk(graph, [&](const Node& node) {
    // Arithmetic on sizes will be folded once those are given.
    if (awaits_sizes && node.outputs().size() == 1 && node.output().type.contents) return;
    std::optional<Objection> objection = objection_to_version(node, model.opset());
    if (!objection) objection = target.objection_to(node);
    if (!objection) return;
    const bool has_source = node.origin && !node.origin->source.empty();
    found.push_back({objection->code, &node, place_of(node) + (has_source ? " at " + node.origin->source : ""),
                     std::move(objection->text), std::string(rewrite_it)});
  });
  for (std::size_t index = 0; const Value* output : graph.outputs())
    judge_port("output " + graph.output_slot(index++).name, output->type, target, found);
  return found;
}

}  // namespace suture

#include "analysis/aliasing/aliases.hpp"

#include <algorithm>
#include <span>

#include "ir/ops/views.hpp"
#include "ir/placeholder.hpp"
#include "ir/search.hpp"

namespace suture {
namespace {

using Family = Signature::Family;

enum class Sharing : std::uint8_t {
  never,
  always,   ///< With the first input.
  perhaps,  ///< With any input.
};

bool is_idle_dropout(const Node& node) {
  const Node* training = node.input(2) != nullptr ? node.input(2)->producer() : nullptr;
  const auto* flag = training != nullptr ? training->attribute<Tensor>("value") : nullptr;
  return node.signature().op_type.ends_with("dropout") && node.outputs().size() == 1 && flag != nullptr &&
         flag->ints() == Ints{0};
}

Sharing sharing_of(const Node& node) {
  const Signature& signature = node.signature();
  // PyTorch's exporters write these for Python's assignments and lists.
  if (node.is("Identity") || signature.name.starts_with("Sequence")) return Sharing::perhaps;
  if (signature.family == Family::onnx || signature.domain == "python") return Sharing::never;
  if (signature.family == Family::open) return Sharing::perhaps;
  if (is_idle_dropout(node)) return Sharing::always;
  const auto is_generic = [](const Parameter& each) { return each.kind == Parameter::Kind::any; };
  const auto is_marked = [](const Parameter& each) { return each.alias != 0; };
  const ViewKind kind = view_kind(signature);
  if (kind == ViewKind::none && std::ranges::none_of(signature.outputs, is_generic) &&
      std::ranges::none_of(signature.inputs, is_marked))
    return Sharing::never;
  // Lists keep the items that are put in them, and `out` comes last.
  const bool is_plain_view = (kind == ViewKind::view || kind == ViewKind::reshape) && !signature.inputs.empty() &&
                             is_marked(signature.inputs.front()) && !signature.inputs.front().is_list &&
                             std::ranges::none_of(signature.inputs, is_generic);
  return is_plain_view ? Sharing::always : Sharing::perhaps;
}

std::span<Value* const> shared_inputs(const Node& node, Sharing sharing) {
  if (sharing == Sharing::perhaps || node.inputs().empty()) return node.inputs();
  return node.inputs().first(sharing == Sharing::always ? 1 : 0);
}

}  // namespace

std::vector<Value*> written_inputs(const Node& node) {
  const bool writes_any = node.attribute("writes") != nullptr;
  std::vector<Value*> written;
  for (std::size_t index = 0; index < node.inputs().size(); ++index) {
    const Parameter* parameter = node.signature().input_at(index);
    if (node.input(index) != nullptr && (writes_any || (parameter != nullptr && parameter->is_written)))
      written.push_back(node.input(index));
  }
  return written;
}

Aliases::Aliases(const Graph& graph, ValueTest is_mutable) : is_mutable_(std::move(is_mutable)) {
  for (const Node& node : graph) add(node);
  for (const Value* input : graph.inputs()) group_of(*input).is_visible = true;
  for (const Value* output : graph.outputs()) {
    if (output != nullptr) group_of(*output).is_visible = true;
  }
  for (const Value* constant : graph.initializers()) group_of(*constant).is_constant = true;
}

Aliases::Aliases(const Graph& graph)
    : Aliases(graph, [](const Value& value) {
        return value.producer() == nullptr || !value.producer()->is("prim::Constant");
      }) {}

Aliases::Group& Aliases::group_of(const Value& value) {
  Group* group = &groups_[&value];
  while (group->parent != nullptr) {
    if (group->parent->parent != nullptr) group->parent = group->parent->parent;
    group = group->parent;
  }
  return *group;
}

void Aliases::unite(const Value* a, const Value* b) {
  if (!is_mutable(a) || !is_mutable(b)) return;
  Group& absorbed = group_of(*a);
  Group& kept = group_of(*b);
  if (&absorbed == &kept) return;
  absorbed.parent = &kept;
  kept.is_written |= absorbed.is_written;
  kept.is_visible |= absorbed.is_visible;
  kept.is_constant |= absorbed.is_constant;
}

void Aliases::mark_written(const Value* value) {
  if (is_mutable(value)) group_of(*value).is_written = true;
}

void Aliases::add(const Node& node) {
  if (!node.subgraphs().empty()) return add_subgraphs(node);
  if (node.signature().name.ends_with("Constant")) {
    for (const Value* output : node.outputs()) group_of(*output).is_constant = true;
  }
  for (const Value* target : written_inputs(node)) mark_written(target);
  const std::span<Value* const> inputs = shared_inputs(node, sharing_of(node));
  const auto first = std::ranges::find_if(inputs, [&](const Value* input) { return is_mutable(input); });
  if (first == inputs.end()) return;
  for (const Value* input : inputs) unite(input, *first);
  for (const Value* output : node.outputs()) unite(output, *first);
}

void Aliases::add_subgraphs(const Node& node) {
  // A loop's count, iteration number and condition come before the values that it carries.
  const auto unite_with_results = [&](std::span<Value* const> values, std::size_t skipped) {
    for (std::size_t index = skipped; index < std::min(values.size(), skipped + node.outputs().size()); ++index)
      unite(values[index], &node.output(index - skipped));
  };
  const bool is_loop = node.signature().op_type == "Loop";
  if (is_loop) unite_with_results(node.inputs(), 2);
  for (const Subgraph& inner : node.subgraphs()) {
    for (const Node& each : *inner.graph) add(each);
    unite_with_results(inner.graph->inputs(), node.is("prim::Loop") ? 1 : 2);
    unite_with_results(inner.graph->outputs(), is_loop ? 1 : 0);
  }
}

Aliases::Sources Aliases::sources_of(const Value& value, const ValueTest& is_inside,
                                     bool (*allocates)(const Node&)) const {
  Sources found;
  depth_first<const Value>({&value}, [&](const Value& each) {
    std::vector<const Value*> sources;
    if (!is_mutable(&each)) return sources;
    if (each.producer() == nullptr || !is_inside(each)) {
      found.shared.push_back(&each);
      return sources;
    }
    const Node& node = *each.producer();
    const Sharing sharing = allocates != nullptr && allocates(node) ? Sharing::never : sharing_of(node);
    found.is_certain &= sharing != Sharing::perhaps;
    if (sharing != Sharing::always) found.fresh.push_back(&each);
    if (node.is("prim::If")) {
      for (const Subgraph& side : node.subgraphs()) sources.push_back(side.graph->outputs()[each.index()]);
    } else {
      std::ranges::copy(shared_inputs(node, sharing), std::back_inserter(sources));
    }
    return sources;
  });
  return found;
}

std::unordered_set<const Node*> nodes_touched_by_writes(const Graph& graph) {
  std::unordered_set<const Node*> touched;
  walk(graph, [&](const Node& node) {
    if (node.signature().family != Family::onnx && has_effect(node)) touched.insert(&node);
  });
  if (touched.empty()) return touched;

  Aliases aliases(graph);
  // These have no schema to say what they write: an assignment to an attribute, or an unresolved overload.
  for (const Node* node : touched) {  // NOLINT(*-pointer-iteration-order): marking is the same in any order
    if (node->signature().family == Family::open) aliases.mark_written(node->input(0));
  }
  const auto is_written = [&](const Value* value) { return value != nullptr && aliases.is_written(*value); };
  walk(graph, [&](const Node& node) {
    if (std::ranges::any_of(node.inputs(), is_written) || std::ranges::any_of(node.outputs(), is_written))
      touched.insert(&node);
  });
  return touched;
}

}  // namespace suture

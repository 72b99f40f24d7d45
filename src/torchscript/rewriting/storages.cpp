#include "torchscript/rewriting/storages.hpp"

#include <algorithm>
#include <unordered_set>

#include "passes/lower/aliasing.hpp"

namespace suture::script {
namespace {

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
  if (node.is(expression)) return node.attribute("shares") != nullptr ? Sharing::perhaps : Sharing::never;
  if (signature.family != Signature::Family::torch) return Sharing::perhaps;
  if (is_idle_dropout(node)) return Sharing::always;
  const auto is_generic = [](const Parameter& each) { return each.kind == Parameter::Kind::any; };
  const auto is_marked = [](const Parameter& each) { return each.alias != 0; };
  if (lowering::shares_irregularly(signature.op_type) || std::ranges::any_of(signature.outputs, is_generic))
    return Sharing::perhaps;
  if (std::ranges::none_of(signature.inputs, is_marked)) return Sharing::never;
  // Lists keep the items that are put in them, and `out` comes last.
  const bool is_plain = is_marked(signature.inputs.front()) && !signature.inputs.front().is_list &&
                        std::ranges::none_of(signature.inputs, is_generic);
  return is_plain ? Sharing::always : Sharing::perhaps;
}

std::span<Value* const> shared_inputs(const Node& node, Sharing sharing) {
  return sharing == Sharing::perhaps ? node.inputs() : node.inputs().first(sharing == Sharing::always ? 1 : 0);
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

Storages::Storages(const MethodGraph& method) : method_(&method) {
  const Graph& graph = method.graph;
  // A caller may pass one tensor twice, or pass a weight.
  for (const Value* input : graph.inputs()) unite(input, graph.inputs().front());
  for (const Node& node : graph) add(node);
  for (const Value* input : graph.inputs()) group_of(*input).is_visible = true;
  for (const Value* output : graph.outputs()) group_of(*output).is_visible = true;
  for (const Value* constant : graph.initializers()) group_of(*constant).is_lasting = true;
}

bool Storages::is_written(const Value& value) {
  const Group& group = group_of(value);
  return group.is_written ||
         (group.is_visible && method_->calls == exchange::Calls::kept && method_->is_mutable(value));
}

Storages::Group& Storages::group_of(const Value& value) {
  Group* group = &groups_[&value];
  while (group->parent != nullptr) {
    if (group->parent->parent != nullptr) group->parent = group->parent->parent;
    group = group->parent;
  }
  return *group;
}

void Storages::unite(const Value* a, const Value* b) {
  if (a == nullptr || b == nullptr || !method_->is_mutable(*a) || !method_->is_mutable(*b)) return;
  Group& absorbed = group_of(*a);
  Group& kept = group_of(*b);
  if (&absorbed == &kept) return;
  absorbed.parent = &kept;
  kept.is_written |= absorbed.is_written;
  kept.is_visible |= absorbed.is_visible;
  kept.is_lasting |= absorbed.is_lasting;
}

void Storages::add(const Node& node) {
  if (!node.subgraphs().empty()) return add_blocks(node);
  if (node.is(opaque_constant)) group_of(node.output()).is_lasting = true;
  for (const Value* target : written_inputs(node)) group_of(*target).is_written |= method_->is_mutable(*target);
  const Sharing sharing = sharing_of(node);
  const auto is_mutable = [&](const Value* value) { return value != nullptr && method_->is_mutable(*value); };
  const std::span<Value* const> inputs = shared_inputs(node, sharing);
  const auto first = std::ranges::find_if(inputs, is_mutable);
  if (first == inputs.end()) return;
  for (const Value* input : inputs) unite(input, *first);
  for (const Value* output : node.outputs()) unite(output, *first);
}

/// What an `if` gives, and what a loop carries, are the last values of each list.
void Storages::add_blocks(const Node& node) {
  const auto unite_with_results = [&](std::span<Value* const> values) {
    for (std::size_t back = 1; back <= std::min(values.size(), node.outputs().size()); ++back)
      unite(values[values.size() - back], node.outputs()[node.outputs().size() - back]);
  };
  if (node.is("prim::Loop")) unite_with_results(node.inputs());
  for (const Subgraph& block : node.subgraphs()) {
    for (const Node& inner : *block.graph) add(inner);
    unite_with_results(block.graph->inputs());
    unite_with_results(block.graph->outputs());
  }
}

Provenance provenance_of(const Value& value, const MethodGraph& method,
                         const std::function<bool(const Value&)>& is_inside, bool (*is_fresh)(const Node&)) {
  Provenance found;
  std::unordered_set<const Value*> seen;
  for (std::vector<const Value*> pending{&value}; !pending.empty();) {
    const Value* each = pending.back();
    pending.pop_back();
    if (each == nullptr || !method.is_mutable(*each) || !seen.insert(each).second) continue;
    if (each->producer() == nullptr || !is_inside(*each)) {
      found.shared.push_back(each);
      continue;
    }
    const Node& node = *each->producer();
    const Sharing sharing = is_fresh != nullptr && is_fresh(node) ? Sharing::never : sharing_of(node);
    found.is_certain &= sharing != Sharing::perhaps;
    if (sharing != Sharing::always) found.fresh.push_back(each);
    if (node.is("prim::If")) {
      for (const Subgraph& side : node.subgraphs()) pending.push_back(side.graph->outputs()[each->index()]);
    } else {
      std::ranges::copy(shared_inputs(node, sharing), std::back_inserter(pending));
    }
  }
  return found;
}

}  // namespace suture::script

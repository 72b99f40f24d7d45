#include "passes/legalize/structure/nodes.hpp"

#include <algorithm>

#include "ir/bodies.hpp"
#include "ir/ops/traits.hpp"
#include "passes/legalize/legalizer.hpp"
#include "rewrite/builder/builder.hpp"
#include "rewrite/builder/onnx_call.hpp"
#include "rewrite/builder/shaping.hpp"

namespace suture::structure {
namespace {

/// Whether the node, or one that holds it, has been erased.
bool is_gone(const Node& node) {
  const Node* owner = node.graph().owner();
  return node.is_erased() || (owner != nullptr && is_gone(*owner));
}

bool replace(Node& node, const Rule& rule, Context& context) {
  Builder builder(node, context.for_rules());
  builder.node_name = stem_of_name(node);
  builder.origin = std::make_shared<const Origin>(Origin{node.origin ? node.origin->source : "", rule.label()});
  std::string reason;
  const std::optional<Results> results = builder.try_rule(rule, Call::of(node), reason);
  if (!results) return false;
  for (Value* old : node.outputs()) {
    if (old->uses().empty()) continue;
    Value& value = results->values.at(old->index()).value();
    if (value.name.empty()) value.name = old->name;
    old->replace_uses_with(value);
  }
  node.graph().erase(node);
  for (std::string& sentence : builder.notes) context.report.note(std::move(sentence));
  ++context.report.changes[rule.label()];
  return true;
}

/// The positions of the numbers that differ from `neutral`, in a list that has one or two for each axis.
Ints changed_axes(const Ints& numbers, std::int64_t neutral, int rank) {
  Ints axes;
  for (std::int64_t index = 0; index < std::ssize(numbers); ++index) {
    if (numbers[index] != neutral) axes.push_back(index % rank);
  }
  return axes;
}

std::optional<Ints> stated_axes(const Call& call) {
  const Node& node = *call.node;
  const int rank = call[0].rank();
  if (has_trait(node, trait::reduction)) {
    const Ints axes = call["axes"].integers();
    return axes.empty() && !call["noop_with_empty_axes"].is(1) ? axes_between(0, rank) : axes;
  }
  if (node.is("Slice"))
    return call["axes"].is_none() ? axes_between(0, std::ssize(call["starts"].integers())) : call["axes"].integers();
  if (node.is("Tile")) return changed_axes(call["repeats"].integers(), 1, rank);
  if (node.is("Pad") && call["axes"].is_none()) return changed_axes(call["pads"].integers(), 0, rank);
  if (has_trait(node, trait::softmax) && node.signature().since_version < 13) return std::nullopt;
  if (has_trait(node, trait::from_axis)) return axes_between(call[0].axis(call["axis"].integer()), rank);
  const bool has_one = has_trait(node, trait::along_axis | trait::softmax) || node.is("ArgMax") || node.is("ArgMin") ||
                       node.is("Concat") || node.is("Split") || node.is("Gather") || node.is("CumSum");
  return has_one && !call["axis"].is_none() ? std::optional(Ints{call["axis"].integer()}) : std::nullopt;
}

}  // namespace

std::size_t replace_each(Graph& graph, const Rule& rule, Context& context) {
  return std::ranges::count_if(all_nodes(graph), [&](Node* node) {
    return node->is_standard() && rule.is_for(node->signature()) && !is_gone(*node) && replace(*node, rule, context);
  });
}

Vals rebuild(const Call& call, const Vals& inputs, const Keywords& changes) {
  Keywords keywords = changes;
  for (const Attribute& own : call.node->attributes) {
    if (std::ranges::count(changes, own.name, &Named::name) == 0) keywords.push_back({own.name, call[own.name]});
  }
  return build_onnx_node(*call.signature, inputs, keywords, call.output_count);
}

std::optional<Ints> working_axes(const Call& call) {
  std::optional<Ints> axes = call[0].is_tensor() && call[0].has_rank() ? stated_axes(call) : std::nullopt;
  if (axes) std::ranges::transform(*axes, axes->begin(), [&](std::int64_t axis) { return call[0].axis(axis); });
  return axes;
}

Ints fixed_sizes(Val x) {
  const std::optional<Ints> sizes = constant_sizes(x.shape());
  if (!sizes) decline("the sizes of its tensors are not fixed");
  return *sizes;
}

Val with_sizes(Val x, const Ints& sizes) {
  const auto has_them = [&] { return x.has_rank() && constant_sizes(x.shape()) == sizes; };
  while (!has_them() && x.producer() != nullptr && has_trait(*x.producer(), trait::reshapes))
    x = Val::of(x.producer()->input(0));
  if (has_them()) return x;
  if (const Tensor* tensor = x.value().constant()) return tensor->reshaped(sizes);
  return op("Reshape", {x, sizes}, {{"allowzero", std::ranges::count(sizes, 0) > 0 ? Val(1) : Val()}});
}

bool is_within(Val indices, Dim size) {
  return indices.is_constant() && std::ranges::all_of(indices.integers(), [&](std::int64_t index) {
           return (index < 0 ? -1 - index : index) < size.lower_bound();
         });
}

}  // namespace suture::structure

// Values that are the same as an earlier one.
#include <algorithm>
#include <bit>

#include "ir/dim/relations.hpp"
#include "ir/placeholder.hpp"
#include "passes/simplify/operators.hpp"
#include "passes/simplify/scoped_map.hpp"
#include "passes/simplify/steps.hpp"

namespace suture::simplification {
namespace {

/// Max and Min are left out: between 0.0 and -0.0, they choose by the order of their inputs.
bool is_commutative(const Node& node) {
  return node.inputs().size() == 2 && node.signature().since_version >= 7 && has_trait(node, trait::commutative) &&
         !has_trait(node, trait::picks_from_any);
}

std::size_t digest(const AttributeValue& value) {
  if (const auto* integer = std::get_if<std::int64_t>(&value)) return *integer;
  if (const auto* real = std::get_if<double>(&value)) return std::bit_cast<std::uint64_t>(*real);
  std::size_t seed = 0;
  if (const auto* integers = std::get_if<Ints>(&value)) {
    for (const std::int64_t item : *integers) seed = mixed(seed, item);
  }
  const auto* tensor = std::get_if<Tensor>(&value);
  return tensor && tensor->element_count() == 1 ? std::hash<std::string>{}(tensor->bytes()) : seed;
}

struct HashOfWork {
  std::size_t operator()(const Node* node) const {
    std::size_t seed = std::hash<const Signature*>{}(&node->signature());
    for (const Parameter& declared : node->signature().attributes) {
      if (const AttributeValue* value = node->attribute(declared.name)) seed = mixed(seed, digest(*value));
    }
    // A sum, so that the order of the inputs does not count.
    for (const Value* input : node->inputs()) seed += mixed(0, mixed(0, std::hash<const Value*>{}(input)));
    return seed;
  }
};

struct IsSameWork {
  bool operator()(const Node* a, const Node* b) const {
    if (a == b) return true;
    if (&a->signature() != &b->signature() || a->outputs().size() != b->outputs().size()) return false;
    const bool is_swapped = is_commutative(*a) && a->input(0) == b->input(1) && a->input(1) == b->input(0);
    return (is_swapped || std::ranges::equal(a->inputs(), b->inputs())) && has_attributes_of(*a, *b) &&
           has_attributes_of(*b, *a);
  }

  static bool has_attributes_of(const Node& node, const Node& other) {
    return std::ranges::all_of(other.attributes, [&](const Attribute& attribute) {
      const AttributeValue* value = node.attribute(attribute.name);
      return value && *value == attribute.value;
    });
  }
};

using Seen = ScopedMap<Node*, Node*, HashOfWork, IsSameWork>;

std::size_t merge_in(Graph& graph, Seen& seen, const NodeSet& kept) {
  const std::size_t mark = seen.mark();
  std::size_t merged = 0;
  for (Node& node : graph) {
    for (const Subgraph& inner : node.subgraphs()) merged += merge_in(*inner.graph, seen, kept);
    if (!is_plain_computation(node) || kept.contains(&node)) continue;
    if (node.is("Identity") && node.input(0) && node.outputs().size() == 1) {
      substitute(node.output(), *node.input(0));
    } else if (const Node* first = seen.add(&node, &node); first != &node) {
      for (Value* output : node.outputs()) substitute(*output, first->output(output->index()));
    } else {
      continue;
    }
    graph.erase(node);
    ++merged;
  }
  seen.forget_since(mark);
  return merged;
}

}  // namespace

std::size_t merge_duplicates(Graph& graph, const NodeSet& kept) {
  Seen seen;
  return merge_in(graph, seen, kept);
}

void substitute(Value& value, Value& replacement) {
  std::optional<Shape>& shape = replacement.type.shape;
  const std::optional<Shape>& known = value.type.shape;
  // What holds in a branch need not hold outside it.
  if (known && replacement.producer() && &replacement.graph() == &value.graph() && replacement.type.is_tensor()) {
    if (!shape) shape = known;
    for (std::size_t axis = 0; axis < known->size() && known->size() == shape->size(); ++axis) {
      if (is_plainer((*known)[axis], (*shape)[axis])) (*shape)[axis] = (*known)[axis];
    }
  }
  value.replace_uses_with(replacement);
}

}  // namespace suture::simplification

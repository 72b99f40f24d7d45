// Reshape, Squeeze, Unsqueeze and Flatten only change a shape, so a chain of them is one step from its first input to
// its last shape. That step needs no sizes at run time if each is constant, or is copied from the input by a 0.
#include <algorithm>

#include "ir/dim/relations.hpp"
#include "passes/simplify/operators.hpp"
#include "passes/simplify/steps.hpp"
#include "rewrite/built_in.hpp"

namespace suture::simplification {
namespace {

/// The first in which Reshape has `allowzero`.
constexpr int allowzero_opset = 14;

/// The axes of size 1 that `longer` has beyond `shorter`, if it differs in nothing else.
std::optional<Ints> added_axes(const Shape& shorter, const Shape& longer) {
  Ints axes;
  std::size_t matched = 0;
  for (std::int64_t axis = 0; axis < std::ssize(longer); ++axis) {
    if (matched < shorter.size() && shorter[matched] == longer[axis]) {
      ++matched;
    } else if (longer[axis] == 1) {
      axes.push_back(axis);
    } else {
      return std::nullopt;
    }
  }
  return matched == shorter.size() ? std::optional(axes) : std::nullopt;
}

/// Where the node's own target has a -1, if it has one.
std::optional<std::size_t> open_axis(const Node& node) {
  if (!node.is("Reshape") || !node.input(1) || !node.input(1)->type.contents) return std::nullopt;
  const std::vector<Dim>& target = *node.input(1)->type.contents;
  const auto found = std::ranges::find(target, Dim(-1));
  return found == target.end() ? std::nullopt : std::optional<std::size_t>(found - target.begin());
}

/// A -1 cannot be worked out beside a size of 0, so a new one goes only among sizes that are never that.
std::optional<Ints> constant_target(const Node& node, const std::optional<Shape>& from, const Shape& to) {
  Ints target;
  bool may_be_empty = false;
  std::optional<std::size_t> open;
  for (std::size_t axis = 0; axis < to.size(); ++axis) {
    if (to[axis].is_constant() && to[axis] != 0) {
      target.push_back(*to[axis].constant());
    } else if (from && axis < from->size() && (*from)[axis] == to[axis]) {
      target.push_back(0);
      may_be_empty = may_be_empty || to[axis].lower_bound() < 1;
    } else if (std::exchange(open, axis)) {
      return std::nullopt;
    } else {
      target.push_back(-1);
    }
  }
  return open && may_be_empty && open != open_axis(node) ? std::nullopt : std::optional(target);
}

/// Whether the node's target means the same whichever shape the input has, at least under `allowzero`.
bool has_standalone_target(const Node& node) {
  if (!node.is("Reshape") || !node.input(1)) return false;
  if (node.attribute_or<std::int64_t>("allowzero", 0) != 0) return true;
  const auto& target = node.input(1)->type.contents;
  if (!target) return false;
  if (std::ranges::all_of(*target, [](Dim size) { return size == -1 || size.lower_bound() > 0; })) return true;
  const auto is_size = [](Dim size) { return size != 0 && size.lower_bound() >= 0 && follows_from_sizes(size); };
  return target_opset() >= allowzero_opset && std::ranges::all_of(*target, is_size);
}

/// A Transpose that moves no axis but those of size 1 leaves the elements in order.
bool keeps_order(const Node& node) {
  if (!node.input(0)) return false;
  if (has_trait(node, trait::reshapes)) return true;
  const Ints* order = node.is("Transpose") ? node.attribute<Ints>("perm") : nullptr;
  const std::optional<Shape>& shape = node.input(0)->type.shape;
  if (!order || !shape || !node.output().type.shape) return false;
  Ints moved = *order;
  std::erase_if(moved, [&](std::int64_t axis) { return shape->at(axis) == 1; });
  return std::ranges::is_sorted(moved);
}

/// One node that takes `source` to the shape of the node's result, or none if it has that already.
Results step_from(const Node& node, Value& source) {
  const std::optional<Shape>& from = source.type.shape;
  const std::optional<Shape>& to = node.output().type.shape;
  const Val x = Val::of(&source);
  if (have_same_shape(source, node.output())) return x;
  const bool skips_a_node = &source != node.input(0);
  if (!skips_a_node && (!node.is("Reshape") || !node.input(1) || node.input(1)->constant())) return Results::no_match();
  if (from && to) {
    if (const auto axes = added_axes(*from, *to)) return native_op("Unsqueeze", x, {{"axes", *axes}});
    if (const auto axes = added_axes(*to, *from)) return native_op("Squeeze", x, {{"axes", *axes}});
  }
  if (const auto target = to ? constant_target(node, from, *to) : std::nullopt)
    return native_op("Reshape", x, {{"shape", *target}});
  if (!skips_a_node || !has_standalone_target(node)) return Results::no_match();
  if (node.input(1)->constant() || open_axis(node) || !node.signature().attribute("allowzero"))
    return rebuilt(node, {&source, node.input(1)});
  return native_op("Reshape", x, {{"shape", Val::of(node.input(1))}, {"allowzero", 1}});
}

Results shorten(const Call& call) {
  constexpr std::size_t max_chain = 8;
  const Node& node = *call.node;
  if (!keeps_order(node)) return Results::no_match();
  std::vector<Value*> sources{node.input(0)};
  while (sources.size() < max_chain && sources.back()->producer() && keeps_order(*sources.back()->producer())) {
    sources.push_back(sources.back()->producer()->input(0));
  }
  for (auto source = sources.rbegin(); source != sources.rend(); ++source) {
    if (Results results = step_from(node, **source); !results.values.empty()) return results;
  }
  return Results::no_match();
}

const BuiltInRules rules{Phase::simplify,
                         rules_for({"Reshape", "Squeeze", "Unsqueeze", "Flatten", "Transpose"}, "reshapes", shorten)};

}  // namespace

std::size_t fix_reshape_targets(Graph& graph, const NodeSet& kept) {
  std::size_t fixed = 0;
  walk(graph, [&](Node& node) {
    if (!kept.contains(&node) || !node.is("Reshape") || !node.input(0) || !node.input(1)) return;
    const std::optional<Shape>& shape = node.output().type.shape;
    const auto target = shape ? constant_target(node, node.input(0)->type.shape, *shape) : std::nullopt;
    if (!target || node.input(1)->constant()) return;
    node.set_input(1,
                   &node.graph().add_initializer("", Tensor::from_ints(DType::int64, {std::ssize(*target)}, *target)));
    node.remove_attribute("allowzero");
    ++fixed;
  });
  return fixed;
}

}  // namespace suture::simplification

// Nodes that return their input, as the shapes or the constants around them show.
#include <algorithm>
#include <ranges>

#include "ir/dim/relations.hpp"
#include "passes/simplify/operators.hpp"
#include "rewrite/built_in.hpp"

namespace suture::simplification {
namespace {

Results input_if(const Call& call, bool holds, std::size_t index = 0) {
  const Node& node = *call.node;
  const bool matches = holds && node.input(index) && node.outputs().size() == 1 &&
                       have_same_shape(*node.input(index), node.output()) &&
                       node.input(index)->type.dtype == node.output().type.dtype;
  return matches ? Results(call[index]) : Results::no_match();
}

Results keeps_shape(const Call& call) { return input_if(call, true); }
Results whole_slice(const Call& call) {
  return input_if(call, !call.node->input(4) || is_filled_with(call.node->input(4), 1));
}

Results empty_pad(const Call& call) {
  const auto* pads = call.node->attribute<Ints>("pads");
  const bool is_empty =
      pads ? std::ranges::count(*pads, 0) == std::ssize(*pads) : is_filled_with(call.node->input(1), 0);
  return is_empty ? Results(call[0]) : Results::no_match();
}

Results gather_of_all(const Call& call) {
  if (input_if(call, true).values.empty()) return Results::no_match();
  const Tensor* indices = call.node->input(1)->constant();
  if (!indices || indices->shape().size() != 1) return Results::no_match();
  return input_if(call,
                  std::ranges::equal(indices->ints(), std::views::iota(std::int64_t{0}, indices->element_count())));
}

/// Adding 0 turns -0.0 into 0.0. That is no change where the sign of a zero is open anyway, or is not looked at.
bool ignores_sign_of_zero(const Node& sum, const Value& term) {
  const auto ignores_sign = [](const Use& use) { return has_trait(*use.user, trait::softmax); };
  return is_integer(term.type.dtype) || (term.producer() && has_trait(*term.producer(), trait::sums_products)) ||
         std::ranges::all_of(sum.output().uses(), ignores_sign);
}

Results neutral_operand(const Call& call) {
  const Node& node = *call.node;
  const double neutral = node.is("Add") || node.is("Sub") || node.is("Or") ? 0 : 1;
  const bool commutes = has_trait(node, trait::commutative);
  for (std::size_t kept = 0; kept < (commutes ? 2U : 1U) && node.input(kept); ++kept) {
    const Value* other = node.input(1 - kept);
    if (!other || node.input(kept)->type.dtype != node.output().type.dtype) continue;
    const bool is_scalar = other->type.shape == Shape{};
    // The scale of a normalization is part of the pattern that runtimes fuse.
    const Node* term = node.input(kept)->producer();
    if (!is_scalar && node.is("Mul") && term && term->is("Div")) continue;
    if (!is_scalar && !have_same_shape(*node.input(kept), node.output())) continue;
    if ((!node.is("Add") || ignores_sign_of_zero(node, *node.input(kept))) && is_filled_with(other, neutral))
      return call[kept];
  }
  return Results::no_match();
}

Results one_sided_where(const Call& call) {
  const bool always = is_filled_with(call.node->input(0), 1);
  return input_if(call, always || is_filled_with(call.node->input(0), 0) || call[1].is_same(call[2]), always ? 1 : 2);
}

/// The shape that `value` has before an Expand or a ConstantOfShape stretches it, if one does.
std::optional<Shape> unstretched_shape(const Value& value) {
  const Node* producer = value.producer();
  if (producer && producer->is("Expand") && producer->input(0)) return producer->input(0)->type.shape;
  const Tensor* fill = producer && producer->is("ConstantOfShape") ? producer->attribute<Tensor>("value") : nullptr;
  return fill && fill->element_count() == 1 ? std::optional(Shape{}) : std::nullopt;
}

bool broadcasts_to_result(const Node& node, std::size_t changed, Shape shape) {
  for (std::size_t index = 0; index < node.inputs().size(); ++index) {
    if (index == changed) continue;
    const std::optional<Shape>& other = node.input(index)->type.shape;
    if (!other) return false;
    if (other->size() > shape.size()) shape.insert(shape.begin(), other->size() - shape.size(), 1);
    std::transform(other->rbegin(), other->rend(), shape.rbegin(), shape.rbegin(), broadcast);
  }
  return shape == node.output().type.shape;
}

/// An operator that broadcasts needs no Expand to do that for it.
Results needless_expand(const Call& call) {
  const Node& node = *call.node;
  if (node.signature().since_version < 7 || std::ranges::count(node.inputs(), nullptr) > 0) return Results::no_match();
  for (std::size_t index = 0; index < node.inputs().size(); ++index) {
    const std::optional<Shape> shape = unstretched_shape(*node.input(index));
    if (!shape || !broadcasts_to_result(node, index, *shape)) continue;
    const Node& stretch = *node.input(index)->producer();
    std::vector<Value*> inputs(node.inputs().begin(), node.inputs().end());
    inputs[index] =
        stretch.is("Expand") ? stretch.input(0) : &Val(stretch.attribute<Tensor>("value")->reshaped({})).value();
    return rebuilt(node, std::move(inputs));
  }
  return Results::no_match();
}

const BuiltInRules shapes{Phase::simplify, rules_for({"Expand", "Tile", "Split"}, "no_op", keeps_shape)};
const BuiltInRules selections{Phase::simplify,
                              {{.root = "Slice", .apply = whole_slice, .name = "no_op"},
                               {.root = "Pad", .apply = empty_pad, .name = "no_op"},
                               {.root = "Gather", .apply = gather_of_all, .name = "no_op"},
                               {.root = "Where", .apply = one_sided_where, .name = "no_op"}}};
const BuiltInRules arithmetic{Phase::simplify,
                              rules_for({"Add", "Sub", "Mul", "Div", "Pow", "And", "Or"}, "no_op", neutral_operand)};
const BuiltInRules expands{Phase::simplify, rules_for({"Add", "Sub", "Mul", "Div", "And", "Or", "Equal", "Less",
                                                       "LessOrEqual", "Greater", "GreaterOrEqual", "Where"},
                                                      "needless_expand", needless_expand)};

}  // namespace
}  // namespace suture::simplification

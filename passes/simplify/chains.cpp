// Two nodes of one kind, one after the other, that can be one.
#include <algorithm>
#include <array>
#include <map>
#include <numeric>

#include "passes/legalize/casts.hpp"
#include "passes/simplify/operators.hpp"
#include "rewrite/builder/shaping.hpp"
#include "rewrite/built_in.hpp"

namespace suture::simplification {
namespace {

Ints permutation_of(const Call& transpose) {
  if (!transpose["perm"].is_none()) return transpose["perm"].integers();
  Ints order(transpose[0].rank());
  std::iota(order.rbegin(), order.rend(), 0);
  return order;
}

Results transposes(const Call& call) {
  Node* inner = call[0].producer();
  if (!inner || !inner->is("Transpose")) {
    const Ints* order = call.node->attribute<Ints>("perm");
    return order && !order->empty() && std::ranges::is_sorted(*order) ? Results(call[0]) : Results::no_match();
  }
  const Ints first = permutation_of(Call::of(*inner));
  Ints order = permutation_of(call);
  for (std::int64_t& axis : order) {
    if (axis < 0 || axis >= std::ssize(first) || order.size() != first.size()) return Results::no_match();
    axis = first[axis];
  }
  return std::ranges::is_sorted(order) ? Val::of(inner->input(0))
                                       : rebuilt(*call.node, {inner->input(0)}, {{"perm", order}});
}

/// Leading axes that are merged only for the sake of a Transpose of the others, as in attention, can stay apart.
Results transpose_between_reshapes(const Call& call) {
  const Node* middle = private_producer(*call.node, call.node->input(0), "Transpose");
  const Node* first = middle && middle->input(0) ? middle->input(0)->producer() : nullptr;
  if (!first || !first->is("Reshape") || !first->input(0)) return Results::no_match();
  const std::optional<Shape>& source = first->input(0)->type.shape;
  const std::optional<Shape>& merged = first->output().type.shape;
  const Ints* inner_order = middle->attribute<Ints>("perm");
  if (!source || !merged || !inner_order || !middle->output().type.shape) return Results::no_match();
  if (merged->empty() || source->size() < merged->size() || inner_order->size() != merged->size() ||
      inner_order->front() != 0)
    return Results::no_match();
  if (!std::equal(merged->rbegin(), merged->rend() - 1, source->rbegin())) return Results::no_match();
  const std::int64_t extra = std::ssize(*source) - std::ssize(*merged);
  Ints order = axes_between(0, extra);
  for (const std::int64_t axis : *inner_order) order.push_back(axis + extra);
  Shape result;
  for (const std::int64_t axis : order) result.push_back((*source)[axis]);
  return result == call.node->output().type.shape ? rebuilt(*middle, {first->input(0)}, {{"perm", order}})
                                                  : Results::no_match();
}

bool holds_exactly(DType wide, DType narrow) {
  if (digits(narrow) == 0 || digits(wide) < digits(narrow)) return false;
  if (is_floating(narrow)) return is_floating(wide) && bit_width(wide) > bit_width(narrow);
  return narrow == DType::boolean || is_unsigned(narrow) || !is_unsigned(wide);
}

/// A cast that loses nothing need not come before another.
Results casts(const Call& call) {
  const Node* inner = call[0].producer();
  if (!inner || !inner->is("Cast") || !inner->input(0)) return Results::no_match();
  const DType first = inner->input(0)->type.dtype;
  const DType middle = inner->output().type.dtype;
  const DType last = call.node->output().type.dtype;
  // An integer that is too large wraps around, but a float that is too large does not.
  const bool may_overflow = is_integer(first) && is_floating(middle) && is_integer(last) && last != first;
  if (!holds_exactly(middle, first) || digits(last) == 0 || may_overflow) return Results::no_match();
  return first == last ? Val::of(inner->input(0)) : rebuilt(*call.node, {inner->input(0)});
}

struct Cut {
  std::int64_t start;
  std::int64_t end;
  std::int64_t step;
};

/// By axis. Nothing unless all are constant.
std::optional<std::map<std::int64_t, Cut>> cuts_of(const Call& slice) {
  const auto is_known = [](Val argument) { return argument.is_none() || argument.is_constant(); };
  if (!slice[0].has_rank() || !std::all_of(slice.arguments.begin() + 1, slice.arguments.end(), is_known))
    return std::nullopt;
  const Ints starts = slice["starts"].integers();
  const Ints ends = slice["ends"].integers();
  const Ints axes = slice["axes"].integers();
  const Ints steps = slice["steps"].integers();
  std::map<std::int64_t, Cut> cuts;
  for (std::int64_t index = 0; index < std::ssize(starts); ++index) {
    cuts[slice[0].axis(axes.empty() ? index : axes.at(index))] = {starts[index], ends.at(index),
                                                                  steps.empty() ? 1 : steps.at(index)};
  }
  return cuts;
}

/// `second` taken from what `first` leaves. Where the size is not known, all bounds must count from the front.
std::optional<Cut> composed(Cut first, Cut second, Dim size) {
  if (first.step < 1 || second.step < 1) return std::nullopt;
  const auto from_front = [](Cut& cut, std::int64_t length) {
    for (std::int64_t* bound : {&cut.start, &cut.end})
      *bound = std::clamp<std::int64_t>(*bound < 0 ? *bound + length : *bound, 0, length);
  };
  if (const auto length = size.constant()) {
    from_front(first, *length);
    from_front(second, max(ceil_div(Dim(first.end - first.start), first.step), 0).lower_bound());
  }
  if (std::min({first.start, first.end, second.start, second.end}) < 0) return std::nullopt;
  const auto scaled = [&](std::int64_t offset, std::int64_t count) {
    return (Dim(count) * first.step + offset).constant().value_or(INT64_MAX);
  };
  return Cut{scaled(first.start, second.start), std::min(first.end, scaled(first.start, second.end)),
             scaled(0, second.step)};
}

Results slices(const Call& call) {
  Node* inner = private_producer(*call.node, call.node->input(0), "Slice");
  if (!inner || !call.node->output().type.shape) return Results::no_match();
  const Call first = Call::of(*inner);
  auto cuts = cuts_of(first);
  const auto further = cuts_of(call);
  if (!cuts || !further) return Results::no_match();
  for (const auto& [axis, cut] : *further) {
    const std::optional<Cut> both = cuts->contains(axis) ? composed(cuts->at(axis), cut, first[0].dim(axis)) : cut;
    if (!both) return Results::no_match();
    (*cuts)[axis] = *both;
  }
  std::array<Ints, 4> lists;
  auto& [starts, ends, axes, steps] = lists;
  for (const auto& [axis, cut] : *cuts) {
    starts.push_back(cut.start);
    ends.push_back(cut.end);
    axes.push_back(axis);
    steps.push_back(cut.step);
  }
  Keywords arguments{{"starts", starts}, {"ends", ends}, {"axes", axes}};
  if (std::ranges::count(steps, 1) != std::ssize(steps)) arguments.push_back({"steps", steps});
  return native_op("Slice", first[0], arguments);
}

/// Takes in the pieces of an inner Concat, and leaves out those of no length.
Results concats(const Call& call) {
  const Node& node = *call.node;
  if (node.inputs().size() == 1) return call[0];
  const std::optional<Shape>& shape = node.output().type.shape;
  if (!shape || shape->empty()) return Results::no_match();
  const auto axis_of = [&](const Node& concat) {
    return *mod(concat.attribute_or<std::int64_t>("axis", 1), std::ssize(*shape)).constant();
  };
  std::vector<Value*> pieces;
  for (Value* input : node.inputs()) {
    const Node* inner = private_producer(node, input, "Concat");
    if (inner && axis_of(*inner) == axis_of(node)) {
      pieces.insert(pieces.end(), inner->inputs().begin(), inner->inputs().end());
    } else if (!input->type.shape || input->type.shape->at(axis_of(node)) != 0) {
      pieces.push_back(input);
    }
  }
  constexpr std::size_t max_pieces = 64;  // Without a limit, a long nest would take quadratic time.
  if (pieces.empty() || pieces.size() > max_pieces || std::ranges::equal(pieces, node.inputs()))
    return Results::no_match();
  return rebuilt(node, std::move(pieces));
}

const BuiltInRules rules{Phase::simplify,
                         {{.root = "Transpose", .apply = transposes, .name = "transposes"},
                          {.root = "Reshape", .apply = transpose_between_reshapes, .name = "batched_transpose"},
                          {.root = "Cast", .apply = casts, .name = "casts"},
                          {.root = "Slice", .apply = slices, .name = "slices"},
                          {.root = "Concat", .apply = concats, .name = "concats"}}};

}  // namespace
}  // namespace suture::simplification

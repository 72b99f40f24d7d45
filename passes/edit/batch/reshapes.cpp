// A reshape keeps the order of the elements, and so the distance from one sample to the next. The batch can go to each
// axis of the result that spans this distance. Several may: `[seq, 1, 64]` as `[seq, 8, 8]` has the batch with `seq` or
// with the heads, and later nodes decide which.

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "passes/edit/batch/trace.hpp"
#include "rewrite/builder/shaping.hpp"

namespace suture::editing::batching {
namespace {

Dim count_before(const Shape& shape, std::size_t axis) { return element_count({shape.begin(), shape.begin() + axis}); }
Dim count_from(const Shape& shape, std::size_t axis) { return element_count({shape.begin() + axis, shape.end()}); }

std::vector<Layout> spanning_layouts(const Shape& input, const Layout& layout, const Shape& result,
                                     std::int64_t traced) {
  const Dim distance = layout.run * count_from(input, layout.axis + 1);
  const auto rounds = exact_quotient(element_count(input), distance * traced);
  std::vector<Layout> layouts;
  for (std::size_t axis = 0; axis < result.size(); ++axis) {
    std::optional<Dim> run = exact_quotient(distance, count_from(result, axis + 1));
    // Dynamic sizes may hide that the later axes hold just one sample, where the earlier ones show it.
    if (!run && rounds == count_before(result, axis)) run = exact_quotient(result[axis], traced);
    if (run && exact_quotient(result[axis], *run * traced)) layouts.push_back({axis, *run});
  }
  return layouts;
}

/// Where the size of an axis of the result comes from, if not from the old target.
std::optional<Val> known_size(Val x, const Shape& input, const Layout& layout, Dim size) {
  if (size.is_constant()) return *size.constant();
  for (std::size_t axis = 0; axis < input.size(); ++axis) {
    if (axis != layout.axis && input[axis] == size) return x.size(axis);
  }
  return std::nullopt;
}

/// Makes the node a Reshape with a target of its own, since others may share the old one.
void set_target(Node& node, const Trace& trace, std::size_t batch_axis, Val batch) {
  const Val x = Val::of(node.input(0));
  const Shape& result = trace.old_shape(node.output());
  Vals target;
  bool has_rest = false;
  for (std::size_t axis = 0; axis < result.size(); ++axis) {
    std::optional<Val> size =
        known_size(x, trace.old_shape(*node.input(0)), *trace.layout(node.input(0)), result[axis]);
    if (!size && axis != batch_axis) {
      const auto& given = node.is("Reshape") && node.input(1) ? trace.old_type(*node.input(1)).contents : std::nullopt;
      const bool is_rest = !node.is("Reshape") || (given && given->at(axis) == -1);
      size = is_rest ? Val(-1) : gather(Val::of(node.input(1)), 0, axis).as_number();
      has_rest |= is_rest;
    }
    target.push_back(size.value_or(-1));
  }
  Val& own = target[batch_axis];
  if (has_rest && own.is(-1)) decline("has two sizes that cannot be distinguished");
  own = has_rest ? floor_div(own, trace.traced()) * batch : Val(-1);
  node.set_signature(*onnx_signature("Reshape"));
  node.attributes.clear();
  node.set_inputs({node.input(0), &list(target).to(DType::int64).value()});
}

/// The elements before and after one sample's place in row-major order, of which one may be dynamic.
using Sides = std::pair<Dim, Dim>;

/// `x` with the batch moved from between `sides` to the front, or from the front to there.
Val swap_with_batch(Val x, const Sides& sides, Val batch, bool to_front) {
  if (sides.first == 1) return x;
  const Val before = sides.first.constant().value_or(-1);
  const Val after = sides.second.constant().value_or(-1);
  const Vals sizes = to_front ? Vals{before, batch, after} : Vals{batch, before, after};
  return transpose(op("Reshape", {x, list(sizes).to(DType::int64)}), 0, 1);
}

/// With one sample, a transpose of the batch axis moves nothing, and simplifiers turn it into a reshape. This undoes
/// that.
std::optional<Choice> transposing(Node& node, const Trace& trace, std::size_t axis) {
  const Shape& input = trace.old_shape(*node.input(0));
  const Shape& result = trace.old_shape(node.output());
  const Layout& layout = *trace.layout(node.input(0));
  const std::optional<Dim> rounds = exact_quotient(input[layout.axis], layout.run);
  if (trace.traced() != 1 || result[axis] != 1 || !rounds) return std::nullopt;
  const Sides from{count_before(input, layout.axis) * *rounds, layout.run * count_from(input, layout.axis + 1)};
  const Sides to{count_before(result, axis), count_from(result, axis + 1)};
  for (const auto& [before, after] : {from, to}) {
    if (!before.is_constant() && !after.is_constant()) return std::nullopt;
  }
  const auto rewrite = [&node, &trace, axis, from, to](Val batch) {
    set_target(node, trace, axis, batch);
    const Val in_front = swap_with_batch(Val::of(node.input(0)), from, batch, true);
    node.set_input(0, &swap_with_batch(in_front, to, batch, false).value());
  };
  return Choice{{{&node.output(), Layout{axis}}}, {rewrite}};
}

/// From the most to the least likely way that the model's author had the batch.
enum class Preference : std::uint8_t { computed, alone_as_is, alone, moved_to_usual, merged_as_is, merged, moved };

}  // namespace

Choices through_reshape(Node& node, const Trace& trace) {
  Value& output = node.output();
  const Shape& input = trace.old_shape(*node.input(0));
  const Shape& result = trace.old_shape(output);
  std::vector<Layout> layouts = spanning_layouts(input, *trace.layout(node.input(0)), result, trace.traced());
  // Where an axis is split, the batch mostly goes with its first part, as in `batch*heads`.
  if (result.size() >= input.size()) {
    const auto is_alone = [&](const Layout& layout) { return result[layout.axis] == trace.traced(); };
    std::ranges::reverse(std::ranges::stable_partition(layouts, is_alone));
  }
  // A Squeeze without axes would drop the batch whenever that is 1.
  const bool squeezes_all = node.is("Squeeze") && !node.input(1) && !node.attribute("axes");
  const bool runs = !infer_node(node) && !squeezes_all;
  const bool is_computed = node.is("Reshape") && node.input(1) != nullptr && trace.counts_batch(*node.input(1));

  std::multimap<Preference, Choice> ranked;
  for (const Layout& layout : layouts) {
    using enum Preference;
    const bool is_alone = result[layout.axis] == trace.traced();
    Choice choice{{{&output, layout}}};
    if (runs && output.type.shape == trace.type_at(output, &layout, Trace::probe).shape) {
      // In a fixed target such as [1, -1], it is the first 1 that was the batch.
      ranked.emplace(is_computed          ? computed
                     : !is_alone          ? merged_as_is
                     : node.is("Reshape") ? alone
                                          : alone_as_is,
                     choice);
    } else {
      choice.rewrites.emplace_back([&node, &trace, layout](Val batch) { set_target(node, trace, layout.axis, batch); });
      ranked.emplace(is_alone ? alone : merged, choice);
    }
  }
  for (std::size_t axis = 0; axis < result.size(); ++axis) {
    const auto choice =
        std::ranges::count(layouts, axis, &Layout::axis) == 0 ? transposing(node, trace, axis) : std::nullopt;
    const bool is_usual = axis == 0 || axis == trace.input_axis();
    if (choice) ranked.emplace(is_usual ? Preference::moved_to_usual : Preference::moved, *choice);
  }
  if (ranked.empty()) throw Blocked{fmt::format("gives {}, which has no place for the batch", shape_text(result))};
  Choices choices;
  for (auto& [preference, choice] : ranked) choices.push_back(std::move(choice));
  return choices;
}

}  // namespace suture::editing::batching

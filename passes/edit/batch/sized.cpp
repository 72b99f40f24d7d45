// Expand, Resize, Slice and Split, whose arguments may hold a size or a position along the batch axis.

#include <algorithm>

#include "passes/edit/batch/trace.hpp"
#include "rewrite/builder/shaping.hpp"

namespace suture::editing::batching {
namespace {

/// Gives the node a list of its own, in which one entry is `size(batch)`.
Rewrite set_entry(Node& node, std::size_t input, std::size_t position, std::function<Val(Val)> size) {
  return [&node, input, position, size = std::move(size)](Val batch) {
    const Val old = Val::of(node.input(input));
    Vals entries = old.elements();
    entries.at(position) = size(batch);
    node.set_input(input, &list(entries).to(old.dtype()).value());
  };
}

/// The place of `axis` in a list of axes, which is every axis in order if none are given.
std::optional<std::size_t> position_of(std::size_t axis, std::size_t rank, const std::optional<Ints>& axes) {
  if (!axes) return axis;
  const auto found = std::ranges::find(*axes, axis, [&](std::int64_t each) { return from_front(each, rank); });
  return found == axes->end() ? std::nullopt : std::optional<std::size_t>(found - axes->begin());
}

std::optional<Choices> through_expand(Node& node, const Trace& trace, const Layout& layout) {
  const Shape& input = trace.old_shape(*node.input(0));
  const Shape& result = trace.old_shape(node.output());
  const std::size_t from_end = input.size() - layout.axis;
  const std::size_t axis = result.size() - from_end;
  if (result[axis] != input[layout.axis]) throw Blocked{"repeats the one sample along the batch axis"};
  if (result[axis] == 1 || trace.counts_batch(*node.input(1))) return std::nullopt;
  Choice choice{{{&node.output(), {axis, layout.run}}}};
  const auto length = trace.old_shape(*node.input(1)).at(0).constant().value_or(0);
  if (std::cmp_less_equal(from_end, length))
    choice.rewrites.push_back(set_entry(node, 1, length - from_end, [](Val) { return 1; }));
  return Choices{choice};
}

std::optional<Choices> through_resize(Node& node, const Trace& trace, const Layout& layout) {
  constexpr std::size_t sizes = 3;
  const Shape& input = trace.old_shape(*node.input(0));
  const Ints* axes = node.attribute<Ints>("axes");
  const auto position = position_of(layout.axis, input.size(), axes ? std::optional(*axes) : std::nullopt);
  if (node.input(sizes) == nullptr || !position || trace.counts_batch(*node.input(sizes))) return std::nullopt;
  if (trace.old_shape(node.output()).at(layout.axis) != input[layout.axis]) throw Blocked{"resizes the batch axis"};
  const auto size = [&node, layout](Val) { return Val::of(node.input(0)).size(layout.axis); };
  return Choices{{{{&node.output(), layout}}, {set_entry(node, sizes, *position, size)}}};
}

/// A position along the batch axis as a multiple of the batch size, if no round of samples is cut there.
std::int64_t per_sample(std::optional<std::int64_t> position, const Layout& layout, const Trace& trace) {
  if (!position || !exact_quotient(*position, layout.run * trace.traced()))
    throw Blocked{"takes some samples and not others"};
  return *position / trace.traced();
}

std::optional<Choices> through_slice(Node& node, const Trace& trace, const Layout& layout) {
  const Shape& input = trace.old_shape(*node.input(0));
  if (node.input(1) == nullptr || (node.input(3) != nullptr && !trace.old_ints(node.input(3)))) return std::nullopt;
  const auto position = position_of(layout.axis, input.size(), trace.old_ints(node.input(3)));
  if (!position || less(*position, trace.old_shape(*node.input(1)).at(0)) != true) return std::nullopt;
  const auto entry = [&](std::size_t index) -> std::optional<std::int64_t> {
    const auto& contents = trace.old_type(*node.input(index)).contents;
    return contents ? contents->at(*position).constant() : std::nullopt;
  };
  if (node.input(4) != nullptr && entry(4) != 1) throw Blocked{"takes the samples in steps"};

  Choice choice{{{&node.output(), layout}}};
  const Dim size = input[layout.axis];
  if (trace.old_shape(node.output()).at(layout.axis) == size) {
    if (entry(1) != 0) choice.rewrites.push_back(set_entry(node, 1, *position, [](Val) { return 0; }));
    if (entry(2) < INT32_MAX) choice.rewrites.push_back(set_entry(node, 2, *position, [](Val) { return INT32_MAX; }));
    return Choices{choice};
  }
  for (const std::size_t bound : {1, 2}) {
    std::optional<std::int64_t> at = size.is_constant() ? entry(bound) : std::nullopt;
    if (at) at = std::clamp<std::int64_t>(*at < 0 ? *at + *size.constant() : *at, 0, *size.constant());
    const std::int64_t factor = per_sample(at, layout, trace);
    choice.rewrites.push_back(set_entry(node, bound, *position, [factor](Val batch) { return batch * factor; }));
  }
  return Choices{choice};
}

std::optional<Choices> through_split(Node& node, const Trace& trace, const Layout& layout) {
  const std::size_t rank = trace.old_shape(*node.input(0)).size();
  if (from_front(node.attribute_or<std::int64_t>("axis", 0), rank) != layout.axis) return std::nullopt;
  Choice choice;
  Ints factors;
  for (Value* output : node.outputs()) {
    factors.push_back(per_sample(trace.old_shape(*output).at(layout.axis).constant(), layout, trace));
    choice.layouts.emplace_back(output, layout);
  }
  choice.rewrites.emplace_back([&node, factors](Val batch) {
    node.set_signature(*onnx_signature("Split"));
    node.remove_attribute("split");
    node.remove_attribute("num_outputs");
    node.set_input(1, &(Val(factors).to(DType::int64) * batch).value());
  });
  return Choices{choice};
}

}  // namespace

std::optional<Choices> through_sized(Node& node, const Trace& trace) {
  const Layout* layout = trace.layout(node.input(0));
  if (layout == nullptr) return std::nullopt;
  if (node.is("Expand")) return through_expand(node, trace, *layout);
  if (node.is("Resize")) return through_resize(node, trace, *layout);
  if (node.is("Slice")) return through_slice(node, trace, *layout);
  if (node.is("Split")) return through_split(node, trace, *layout);
  return std::nullopt;
}

}  // namespace suture::editing::batching

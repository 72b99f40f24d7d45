// Gather, GatherND and ScatterND along the batch axis. `x[arange(batch), i]` was traced with the samples' numbers as
// constants, so each index is moved into the sample that it belongs to.

#include <algorithm>

#include "passes/edit/batch/trace.hpp"
#include "rewrite/builder/shaping.hpp"

namespace suture::editing::batching {
namespace {

/// `coordinate` is the place in the last axis of the indices that runs along the batch axis; Gather has none.
Rewrite reindex(Node& node, const Layout& data, const Layout& indices, std::optional<std::size_t> coordinate) {
  return [&node, data, indices, coordinate](Val batch) {
    const Val old = Val::of(node.input(1));
    const Val given = old.to(DType::int64);
    const Val run =
        data.run.is_constant() ? Val(*data.run.constant()) : floor_div(Val::of(node.input(0)).size(data.axis), batch);
    const Val count = given.size(indices.axis);
    Vals sizes(given.rank(), 1);
    sizes[indices.axis] = -1;
    const Val samples = indices.run == 1 ? arange(batch) : arange(count) / floor_div(count, batch);
    const Val starts = op("Reshape", {samples * run, list(sizes).to(DType::int64)});
    Val moved = data.run == 1 ? starts : floor_mod(given, run) + starts;
    if (coordinate) {
      Ints is_batch(given.fixed_dim(-1), 0);
      is_batch[*coordinate] = 1;
      moved = where(Tensor::from_ints(DType::boolean, {std::ssize(is_batch)}, is_batch), moved, given);
    } else if (data.run == 1) {
      moved = expand(moved, given.sizes());
    }
    node.set_input(1, &moved.to(old.dtype()).value());
  };
}

/// The ways to give the indices a batch. `finish` adds the rest, and says whether it could.
Choices by_indices(Node& node, const Trace& trace, const Layout& data, std::optional<std::size_t> coordinate,
                   const std::function<bool(Choice&, const Layout& indices)>& finish) {
  Choices choices;
  const Value& indices = *node.input(1);
  if (trace.blocks(*node.input(0), data.axis) != data) return choices;
  for (const Layout& layout : trace.possible_layouts(indices)) {
    if (coordinate && layout.axis + 1 == trace.old_shape(indices).size()) continue;
    if (trace.blocks(indices, layout.axis) != layout) continue;
    Choice choice{.needs_run = trace.traced() > 1};
    if (trace.layout(&indices) == nullptr) choice.rewrites.push_back(trace.repeat({&node, 1}, layout));
    if (!finish(choice, layout)) continue;
    choice.rewrites.push_back(reindex(node, data, layout, coordinate));
    choices.push_back(std::move(choice));
  }
  return choices;
}

std::optional<Choices> through_gather(Node& node, const Trace& trace) {
  const Layout* data = trace.layout(node.input(0));
  if (data == nullptr) return std::nullopt;
  const bool is_nd = node.is("GatherND");
  const std::size_t axis =
      from_front(node.attribute_or<std::int64_t>("axis", 0), trace.old_shape(*node.input(0)).size());
  const auto skipped = static_cast<std::size_t>(node.attribute_or<std::int64_t>("batch_dims", 0));
  const bool is_along_batch =
      is_nd ? skipped == 0 && less(data->axis, trace.old_shape(*node.input(1)).back()) == true : axis == data->axis;
  if (!is_along_batch) return std::nullopt;
  return by_indices(node, trace, *data, is_nd ? std::optional(data->axis) : std::nullopt,
                    [&](Choice& choice, const Layout& indices) {
                      choice.layouts.push_back({&node.output(), {(is_nd ? 0 : axis) + indices.axis, indices.run}});
                      return true;
                    });
}

std::optional<Choices> through_scatter(Node& node, const Trace& trace) {
  if (std::ranges::none_of(node.inputs(), [&](const Value* input) { return trace.layout(input); })) return std::nullopt;
  const Shape& indices = trace.old_shape(*node.input(1));
  const auto depth = static_cast<std::size_t>(indices.back().constant().value_or(0));
  Choices choices;
  for (const Layout& data : trace.possible_layouts(*node.input(0))) {
    const auto finish = [&](Choice& choice, const Layout& updates) {
      choice.layouts.emplace_back(&node.output(), data);
      return trace.supply(choice, {&node, 0}, data) && trace.supply(choice, {&node, 2}, updates);
    };
    if (data.axis < depth) {
      std::ranges::move(by_indices(node, trace, data, data.axis, finish), std::back_inserter(choices));
    } else if (Choice choice; depth > 0 && trace.layout(node.input(1)) == nullptr &&
                              finish(choice, {indices.size() - 1 + data.axis - depth, data.run})) {
      choices.push_back(std::move(choice));
    }
  }
  return choices;
}

}  // namespace

std::optional<Choices> through_indexed(Node& node, const Trace& trace) {
  const auto choices = node.is("ScatterND")                       ? through_scatter(node, trace)
                       : node.is("Gather") || node.is("GatherND") ? through_gather(node, trace)
                                                                  : std::nullopt;
  if (choices && choices->empty()) throw Blocked{"picks out single samples"};
  return choices;
}

}  // namespace suture::editing::batching

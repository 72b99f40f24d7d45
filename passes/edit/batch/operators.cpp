// For most operators, shape inference finds the axis of the result that holds the batch. This file adds what shapes do
// not show: the axes along which an operator mixes elements, and the inputs that must have the batch together.

#include <fmt/format.h>

#include <algorithm>

#include "ir/ops/traits.hpp"
#include "ir/placeholder.hpp"
#include "passes/edit/batch/trace.hpp"
#include "passes/lower/placeholder_types.hpp"

namespace suture::editing::batching {
namespace {

std::size_t batch_axis_of_recurrent(const Node& node) {
  return node.attribute_or<std::int64_t>("layout", 0) == 0 ? 1 : 0;
}

/// Whether elements at different positions along this axis of the first input affect each other.
bool mixes(const Node& node, const Trace& trace, std::size_t axis) {
  const std::size_t rank = trace.old_shape(*node.input(0)).size();
  const auto attribute = [&](std::string_view name) {
    return from_front(node.attribute_or<std::int64_t>(name, -1), rank);
  };
  const auto is_listed = [&](const std::optional<Ints>& axes) {
    return !axes || std::ranges::count(*axes, axis, [&](std::int64_t each) { return from_front(each, rank); }) > 0;
  };
  if (has_trait(node, trait::batch_first)) return axis != 0;
  if (has_trait(node, trait::recurrent)) return axis != batch_axis_of_recurrent(node);
  if (has_trait(node, trait::softmax))
    return node.signature().since_version < 13 ? axis >= attribute("axis") : axis == attribute("axis");
  if (has_trait(node, trait::from_axis)) return axis >= attribute("axis");
  if (has_trait(node, trait::along_axis)) return axis == attribute("axis");
  if (has_trait(node, trait::on_matrices)) return axis + 2 >= rank;
  if (node.is("CumSum") || node.is("CumProd")) return is_listed(trace.old_ints(node.input(1)));
  if (node.is("DFT"))
    return node.input(2) ? is_listed(trace.old_ints(node.input(2)))
                         : axis == from_front(node.attribute_or<std::int64_t>("axis", -2), rank);
  if (node.is("MeanVarianceNormalization")) return is_listed(node.attribute_or<Ints>("axes", {}));
  if (node.is("BatchNormalization")) return node.attribute_or<std::int64_t>("training_mode", 0) != 0;
  return node.is("ReverseSequence") && axis == attribute("time_axis");
}

/// The axis in which input `index` must have the batch, given that input `source` has it in `axis`.
std::optional<std::size_t> partner_axis(const Node& node, const Trace& trace, std::size_t source, std::size_t axis,
                                        std::size_t index) {
  const Shape& shape = trace.old_shape(*node.input(index));
  const std::size_t from_end = trace.old_shape(*node.input(source)).size() - axis;
  const auto when = [](bool holds, std::size_t result) { return holds ? std::optional(result) : std::nullopt; };
  if (has_trait(node, trait::broadcasts) || (node.is("MatMul") && from_end > 2))
    return when(from_end <= shape.size() && shape[shape.size() - from_end] != 1, shape.size() - from_end);
  if (node.is("Concat"))
    return when(axis != from_front(node.attribute_or<std::int64_t>("axis", 0), shape.size()), axis);
  if (node.is("GatherElements") || node.is("ScatterElements")) return axis;
  if (node.is("GatherND")) return when(std::cmp_less(axis, node.attribute_or<std::int64_t>("batch_dims", 0)), axis);
  if (node.is("Gemm")) return when(source == 0 && index == 2 && shape.size() == 2 && shape[0] != 1, 0);
  if (has_trait(node, trait::recurrent))
    return when(index == 0 || (index >= 4 && index <= 6), index == 4 ? 0 : batch_axis_of_recurrent(node));
  if (node.is("GridSample") || node.is("ReverseSequence")) return index == 0 ? axis : 0;
  if (node.is("DeformConv")) return when(index % 2 == 0, 0);
  if (node.is("Attention")) return when(index != 3 || (shape.size() == 4 && shape[0] != 1), 0);
  if (node.is("RotaryEmbedding")) return when(index == 0 || index == 3 || shape.size() == 3, 0);
  return std::nullopt;
}

/// Plans to repeat each input that needs a batch and has none, and puts a value of the repeated type in `inputs`.
void supply_partners(Choice& choice, Node& node, const Trace& trace, std::size_t source, Graph& temporaries,
                     std::vector<Value*>& inputs) {
  const Layout& layout = *trace.layout(node.input(source));
  for (std::size_t index = 0; index < node.inputs().size(); ++index) {
    const Value* input = node.input(index);
    if (input == nullptr || index == source) continue;
    const std::optional<std::size_t> axis = partner_axis(node, trace, source, layout.axis, index);
    if (const Layout* own = trace.layout(input)) {
      if (own->run != layout.run) throw Blocked{"joins values that hold the samples in different orders"};
      // Where inputs are broadcast, inference finds this and says more.
      if (axis && axis != own->axis && !has_trait(node, trait::broadcasts))
        throw Blocked{fmt::format("needs the batch in axis {} of `{}`, not in axis {}", *axis, input->name, own->axis)};
      continue;
    }
    if (!axis) continue;
    const Layout wanted{*axis, layout.run};
    if (!trace.supply(choice, {&node, index}, wanted))
      throw Blocked{fmt::format("reads `{}`: {}, which is fixed and cannot be repeated for each sample", input->name,
                                trace.old_type(*input))};
    inputs[index] = &temporaries.add_input("", trace.type_at(*input, &wanted, Trace::probe));
  }
}

/// Infers the results at the probe size, as if the node read `inputs`.
void infer_with(const Editor& editor, Node& node, std::vector<Value*> inputs) {
  const std::vector<Value*> own(node.inputs().begin(), node.inputs().end());
  node.set_inputs(std::move(inputs));
  const bool is_known = node.is_standard() || infer_by_lowering(node, editor.options);
  const std::optional<std::string> contradiction = infer_node(node);
  node.set_inputs(own);
  if (!is_known)
    throw Blocked{"is a custom operator. Say what it computes in a file of rules, and pass that with --rules"};
  if (contradiction) throw Blocked{fmt::format("would fail at a batch size of {}: {}", Trace::probe, *contradiction)};
}

/// The one axis of a result that has grown with the batch.
std::optional<std::size_t> grown_axis(const Value& output, const Trace& trace) {
  const std::optional<Shape>& old = trace.old_type(output).shape;
  if (!old || !output.type.shape) return std::nullopt;
  if (old->size() != output.type.shape->size()) throw Blocked{"gives a rank that depends on the batch size"};
  std::optional<std::size_t> grown;
  for (std::size_t axis = 0; axis < old->size(); ++axis) {
    const Dim before = (*old)[axis];
    const Dim after = (*output.type.shape)[axis];
    if (before == after) continue;
    if (after * trace.traced() == before * Trace::probe) {
      if (std::exchange(grown, axis)) throw Blocked{"combines each sample with every other"};
    } else if (equal(before, after) == false) {
      throw Blocked{"treats some positions along the batch axis differently from others"};
    }
  }
  return grown;
}

Choices through_inferred(const Editor& editor, Node& node, const Trace& trace, std::optional<std::size_t> source) {
  Choice choice;
  Graph temporaries;
  std::vector<Value*> inputs(node.inputs().begin(), node.inputs().end());
  if (source) supply_partners(choice, node, trace, *source, temporaries, inputs);
  const Layout* from = source ? trace.layout(node.input(*source)) : nullptr;
  if (from != nullptr && (*source == 0 || inputs[0] != node.input(0))) {
    const std::size_t axis = *source == 0 ? from->axis : *partner_axis(node, trace, *source, from->axis, 0);
    if (mixes(node, trace, axis)) throw Blocked{fmt::format("works along axis {}, and so would mix the samples", axis)};
  }
  infer_with(editor, node, std::move(inputs));

  for (Value* output : node.outputs()) {
    const std::optional<std::size_t> axis = grown_axis(*output, trace);
    if (from == nullptr) {
      // Made from the batch size alone, like `zeros(batch, 4)`.
      if (const auto layout = axis ? trace.blocks(*output, *axis) : std::nullopt)
        choice.layouts.emplace_back(output, *layout);
      continue;
    }
    if (output->uses().empty()) continue;
    const Shape& shape = trace.old_shape(*output);
    if (!axis || has_trait(node, trait::indexes_batch) || (node.is("MaxPool") && output->index() == 1))
      throw Blocked{"gives one result for all the samples together"};
    const bool may_lengthen = node.is("Concat") || node.is("Tile");
    if (!may_lengthen && shape[*axis] != trace.old_shape(*node.input(*source))[from->axis])
      throw Blocked{"changes the length of the batch axis"};
    choice.layouts.push_back({output, {*axis, from->run}});
  }
  return {choice};
}

}  // namespace

Choices through_node(const Editor& editor, Node& node, const Trace& trace) {
  std::optional<std::size_t> source;
  for (std::size_t index = node.inputs().size(); index-- > 0;) {
    if (trace.layout(node.input(index)) != nullptr) source = index;
  }
  if (has_trait(node, trait::reads_shape) || (node.is("CastLike") && source != 0)) source.reset();
  if (!source && !node.is_standard()) return {Choice{}};
  if (source == 0 && has_trait(node, trait::reshapes)) return through_reshape(node, trace);
  if (auto choices = through_sized(node, trace)) return *std::move(choices);
  if (auto choices = through_indexed(node, trace)) return *std::move(choices);
  Choices choices = through_inferred(editor, node, trace, source);
  if (is_random(node) && choices.front().layouts.empty())
    throw Blocked{"draws a fixed number of random values, which all the samples would share"};
  return choices;
}

}  // namespace suture::editing::batching

// How the batch enters and leaves the subgraphs of If, Loop and Scan.

#include <algorithm>

#include "passes/edit/batch/trace.hpp"

namespace suture::editing::batching {
namespace {

/// Where the values that go from one round to the next lie among the inputs and outputs.
struct Carried {
  /// Of the node and of its body alike.
  std::size_t first_input;
  /// Of the body. The node's own come first.
  std::size_t first_output;
  std::size_t count;
};

Carried carried_by(const Node& node) {
  if (node.subgraph("body") == nullptr || node.subgraph("body")->inputs().size() != node.inputs().size())
    throw Blocked{"has subgraphs that the batch cannot be followed into"};
  const std::size_t inputs = node.inputs().size();
  const Carried carried = node.is("Loop")
                              ? Carried{2, 1, inputs - 2}
                              : Carried{0, 0, inputs - node.attribute_or<std::int64_t>("num_scan_inputs", 0)};
  if (carried.count > inputs || carried.first_output + carried.count > node.subgraph("body")->outputs().size() ||
      std::ranges::count(node.inputs().subspan(carried.first_input), nullptr) > 0)
    throw Blocked{"does not match its body"};
  return carried;
}

std::size_t scan_axis(const Node& node, std::string_view list, std::size_t index, std::size_t rank) {
  const Ints axes = node.attribute_or<Ints>(list, {});
  return index < axes.size() ? from_front(axes[index], rank) : 0;
}

void require_shared(const Value* control, const Trace& trace) {
  if (trace.layout(control) != nullptr)
    throw Blocked{"takes one path for all the samples, which may each need another"};
}

Choices leave_branches(Node& node, const Trace& trace) {
  for (const Subgraph& side : node.subgraphs()) {
    if (side.graph->outputs().size() != node.outputs().size()) throw Blocked{"does not match its branches"};
  }
  Choice choice;
  for (Value* output : node.outputs()) {
    const Layout* layout = nullptr;
    for (const Subgraph& side : node.subgraphs()) {
      if (layout == nullptr) layout = trace.layout(side.graph->outputs()[output->index()]);
    }
    if (layout == nullptr) continue;
    for (const Subgraph& side : node.subgraphs()) {
      const bool fits = layout->axis < trace.old_shape(*output).size() &&
                        trace.supply(choice, {&side.graph->exit(), output->index()}, *layout);
      if (!fits) throw Blocked{"has branches that give the batch in different axes"};
    }
    choice.layouts.emplace_back(output, *layout);
  }
  return {choice};
}

}  // namespace

Choices enter(Node& node, const Trace& trace) {
  if (node.is("If") || node.is("Loop")) require_shared(node.input(0), trace);
  if (node.is("If")) return {Choice{}};
  if (node.is("Loop")) require_shared(node.input(1), trace);
  const Carried carried = carried_by(node);
  const std::vector<Value*>& parameters = node.subgraph("body")->inputs();
  Choice plain;
  for (std::size_t index = carried.first_input; index < parameters.size(); ++index) {
    if (trace.layout(node.input(index)) == nullptr) continue;
    Layout layout = *trace.layout(node.input(index));
    if (index >= carried.first_input + carried.count) {
      const std::size_t rank = trace.old_shape(*node.input(index)).size();
      const std::size_t axis = scan_axis(node, "scan_input_axes", index - carried.count, rank);
      if (axis == layout.axis) throw Blocked{"runs along the batch axis"};
      layout.axis -= axis < layout.axis ? 1 : 0;
    }
    if (layout.axis >= trace.old_shape(*parameters[index]).size()) throw Blocked{"changes the rank of what it carries"};
    plain.layouts.emplace_back(parameters[index], layout);
  }
  // A state may begin as fixed zeros, and get the batch only in the body.
  constexpr std::size_t max_choices = 64;
  Choices choices{plain};
  for (std::size_t index = carried.first_input; index < carried.first_input + carried.count; ++index) {
    const Value& state = *node.input(index);
    if (trace.layout(&state) != nullptr || !trace.old_type(*parameters[index]).shape) continue;
    for (const Choice& earlier : Choices(choices)) {
      for (const Layout& layout : trace.possible_layouts(state)) {
        Choice choice = earlier;
        choice.layouts.emplace_back(parameters[index], layout);
        if (choices.size() < max_choices && trace.supply(choice, {&node, index}, layout)) choices.push_back(choice);
      }
    }
  }
  return choices;
}

Choices leave(Node& node, const Trace& trace) {
  if (node.is("If")) return leave_branches(node, trace);
  const Carried carried = carried_by(node);
  const Graph& body = *node.subgraph("body");
  if (node.is("Loop")) require_shared(body.outputs()[0], trace);
  Choice choice;
  for (std::size_t index = 0; index + carried.first_output < body.outputs().size(); ++index) {
    const Layout* layout = trace.layout(body.outputs()[carried.first_output + index]);
    if (index < carried.count) {
      const Layout* expected = trace.layout(body.inputs()[carried.first_input + index]);
      if (expected != nullptr ? !trace.supply(choice, {&body.exit(), carried.first_output + index}, *expected)
                              : layout != nullptr)
        throw Blocked{"moves the batch to another axis from one round to the next"};
      layout = expected;
    }
    if (layout == nullptr || index >= node.outputs().size()) continue;
    const std::size_t rank = trace.old_shape(node.output(index)).size();
    const bool is_shifted =
        index >= carried.count && scan_axis(node, "scan_output_axes", index - carried.count, rank) <= layout->axis;
    choice.layouts.push_back({&node.output(index), {layout->axis + (is_shifted ? 1 : 0), layout->run}});
  }
  return {choice};
}

}  // namespace suture::editing::batching

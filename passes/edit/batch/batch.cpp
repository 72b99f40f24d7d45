#include "passes/edit/batch/batch.hpp"

#include <algorithm>
#include <range/v3/view/zip.hpp>

#include "diagnostics/faults.hpp"
#include "ir/bodies.hpp"
#include "ir/placeholder.hpp"
#include "passes/edit/batch/check.hpp"
#include "passes/edit/batch/search.hpp"
#include "passes/edit/lookup.hpp"
#include "passes/lower/lower.hpp"
#include "rewrite/builder/builder.hpp"
#include "support/fail.hpp"

namespace suture::editing {
namespace {

using namespace batching;

void set_types(Graph& graph, const Trace& trace, Dim batch) {
  for (Value* value : inputs_and_results(graph)) {
    if (value->constant() == nullptr) value->type = trace.type_at(*value, trace.layout(value), batch);
  }
  walk_graphs(graph, [&](Graph& each) {
    for (std::size_t index = 0; index < each.outputs().size(); ++index) {
      if (trace.layout(each.outputs()[index]) != nullptr) each.output_slot(index).declared.shape.reset();
    }
  });
}

void apply_rewrites(const Editor& editor, const std::vector<Step>& steps, Value& input, std::size_t axis) {
  Builder builder(*editor.graph().begin(), {.target_opset = editor.opset()});
  builder.origin = std::make_shared<const Origin>(Origin{"", "dynamic_batch"});
  const Val batch = Val::of(&Val::of(&input).size(axis).value()).as_number();
  for (const auto& [node, choice] : steps) {
    for (const Rewrite& each : choice.rewrites) {
      builder.move_to(*node);
      try {
        each(batch);
      } catch (const Declined& declined) {
        refuse(*node, "cannot be rewritten: " + declined.reason);
      }
    }
  }
}

/// The rewritten graph must produce the sizes that the search expected.
void require_planned_sizes(const Editor& editor, const Trace& trace, const std::vector<Step>& steps) {
  for (Value* input : editor.graph().inputs()) input->type = trace.type_at(*input, trace.layout(input), Trace::probe);
  for (const auto& [node, message] : editor.infer())
    refuse(*node, fmt::format("would fail at a batch size of {}: {}", Trace::probe, message));
  for (const Step& step : steps) {
    for (const Value* output : step.node->outputs()) {
      if (!output->uses().empty() &&
          contradicts(output->type, trace.type_at(*output, trace.layout(output), Trace::probe)))
        refuse(*step.node, "gives sizes that do not follow the batch");
    }
  }
}

void note_shared_axes(const Editor& editor, const Trace& trace) {
  for (std::size_t index = 0; index < editor.graph().outputs().size(); ++index) {
    const Value& output = *editor.graph().outputs()[index];
    const Layout* layout = trace.layout(&output);
    if (layout == nullptr || trace.old_shape(output)[layout->axis] == trace.traced()) continue;
    editor.report.note(fmt::format(
        "The output {} has no axis for the batch alone. Its samples take turns along axis {}, {} at a time.",
        editor.graph().output_slot(index).name, layout->axis, layout->run));
  }
}

BatchAxes find_axes(const Graph& graph, const edits::DynamicBatch& edit) {
  BatchAxes axes;
  for (const auto& [name, axis] : edit.axes) {
    const std::size_t index = find_input(graph, name);
    const Type& type = graph.inputs()[index]->type;
    if (!type.shape || from_front(axis, type.shape->size()) >= type.shape->size())
      fail(Status::usage, "the input `{}` is {}, and has no axis {}", name, type, axis);
    axes[index] = from_front(axis, type.shape->size());
  }
  std::optional<Dim> first;
  for (std::size_t index = 0; edit.axes.empty() && index < graph.inputs().size(); ++index) {
    const Value& input = *graph.inputs()[index];
    if (input.initializer() != nullptr || !input.type.shape || input.type.shape->empty()) continue;
    const Dim size = input.type.shape->front();
    if (!first) first = size;
    if (size == first || (!size.is_named() && !first->is_named())) axes[index] = 0;
  }
  if (axes.empty())
    fail(Status::usage, "no input has an axis that could hold a batch. Give it sizes with --input first.");
  return axes;
}

/// Whether the axes are dynamic and the shapes work out at a size of 2. If so, the model already means something at
/// other sizes, as it does when the first axis is time.
bool runs_at_other_sizes(const Editor& editor, const BatchAxes& axes) {
  Model copy = clone(editor.model);
  const Graph& graph = *copy.graph;
  Shape freed;
  for (const auto& [index, axis] : axes) freed.push_back(std::exchange((*graph.inputs()[index]->type.shape)[axis], 2));
  if (std::ranges::any_of(freed, &Dim::is_constant) || !Editor{copy, editor.context}.infer().empty()) return false;
  const auto drops_a_sample = [](const Node& node) {
    if (!node.is("Reshape") || !node.input(0)->type.shape || !node.output().type.shape) return false;
    return element_count(*node.input(0)->type.shape) == 2 * element_count(*node.output().type.shape);
  };
  for (std::size_t index = 0; index < graph.outputs().size(); ++index) {
    const Shape declared = graph.output_slot(index).declared.shape.value_or(Shape());
    const Shape actual = graph.outputs()[index]->type.shape.value_or(Shape());
    for (const auto& [promised, size] : ranges::views::zip(declared, actual)) {
      if (std::ranges::count(freed, promised) > 0 && equal(size, 2) == false) return false;
    }
  }
  return std::ranges::none_of(graph, drops_a_sample);
}

std::ptrdiff_t count_custom_nodes(const Model& model) {
  return std::ranges::count_if(all_nodes(*model.graph), [&](const Node* node) { return is_placeholder(model, *node); });
}

/// The shapes of a custom operator do not show whether it mixes samples, so the edit is also tried on what the rules
/// say that it computes.
void check_custom_nodes(const Editor& editor, Model old, const BatchAxes& axes, Dim batch) {
  const std::ptrdiff_t count = count_custom_nodes(old);
  if (count == 0) return;
  Report unread;
  Context context(editor.options, unread);
  lower(old, context);
  if (count_custom_nodes(old) < count) free_batch({old, context}, axes, batch);
}

}  // namespace

void free_batch(const Editor& editor, const BatchAxes& axes, Dim batch, bool keeps_nodes) {
  editor.prune();
  editor.inline_functions([](const Node&) { return true; });
  walk(editor.graph(), [](const Node& node) {
    if (is_torch_domain(node.signature().domain))
      fail(Status::model, "the model still holds {}. Lower it with `suture fix` first.", node.signature().name);
  });
  for (const auto& [node, message] : editor.infer())
    fail(Status::model, "the model cannot run at the batch size that it has: {}: {}", place_of(*node), message);
  Graph& graph = editor.graph();
  Value& first = *graph.inputs()[axes.begin()->first];
  const std::size_t first_axis = axes.begin()->second;
  const Dim traced = (*first.type.shape)[first_axis];
  if (traced == 0 || traced == Trace::probe) fail(Status::model, "a batch size of {} cannot be changed", traced);

  ValueMap twins;
  Model old = clone(editor.model);
  old.graph = clone(graph, nullptr, twins);
  Trace trace(graph, *traced.constant(), first_axis);
  for (const auto& [index, axis] : axes) trace.set_layout(*graph.inputs()[index], Layout{axis});
  const std::vector<Step> steps = propagate_batch(editor, trace);
  // Sizes that are known would be built in as constants.
  set_types(graph, trace, batch);
  if (!keeps_nodes) {
    apply_rewrites(editor, steps, first, first_axis);
    require_planned_sizes(editor, trace, steps);
    set_types(graph, trace, batch);
  }
  editor.prune();
  editor.infer();
  editor.settle_opset();
  note_shared_axes(editor, trace);

  const std::optional<std::string> why_not_run = check_by_running(editor, old, twins, trace);
  const bool needs_run = std::ranges::any_of(steps, [&](const Step& step) {
    return step.choice.needs_run || (keeps_nodes && !step.choice.rewrites.empty() && step.choice.counts.empty());
  });
  if (why_not_run && (needs_run || editor.options.verify))
    fail(Status::model, "the new batch size must be checked by a run, but {}", *why_not_run);
  if (why_not_run) check_custom_nodes(editor, std::move(old), axes, batch);
  editor.report.note(
      why_not_run
          ? fmt::format("The new batch size was not checked by a run, as {}.", *why_not_run)
          : fmt::format("Checked at a batch size of {}: each sample gets the results that it had.", 3 * traced));
}

void apply(const Editor& editor, const edits::DynamicBatch& edit) {
  if (edit.name.empty()) fail(Status::usage, "the name of the batch size is empty");
  const Dim batch = Dim::symbol(edit.name);
  const BatchAxes axes = find_axes(editor.graph(), edit);
  std::optional<Dim> traced;
  for (const auto& [index, axis] : axes) {
    const Value& input = *editor.graph().inputs()[index];
    const Dim size = (*input.type.shape)[axis];
    if (size.is_constant() && std::exchange(traced, size).value_or(size) != size)
      fail(Status::usage, "the batch axes differ in size: `{}` is {}", input.name, input.type);
  }
  const bool keeps_nodes = edit.axes.empty() && !traced && runs_at_other_sizes(editor, axes);
  // A model may declare a dynamic batch and work only for one sample.
  for (const auto& [index, axis] : axes) (*editor.graph().inputs()[index]->type.shape)[axis] = traced.value_or(1);
  for (const Value* input : editor.graph().inputs()) {
    if (std::ranges::count(input->type.shape.value_or(Shape()), batch) > 0)
      fail(Status::usage, "`{}` is {}, so `{}` is the name of another size already", input->name, input->type, batch);
  }
  try {
    free_batch(editor, axes, batch, keeps_nodes);
  } catch (const Error& error) {
    if (!keeps_nodes || error.status() != Status::model) throw;
    fail(Status::model,
         "{}\nThe model already runs at other sizes of its first axis, which may be time. Say which axis is the batch "
         "with --batch-axis INPUT AXIS.",
         error.what());
  }
}

}  // namespace suture::editing

// The edits that change the dtypes and sizes of inputs.

#include <algorithm>
#include <unordered_map>

#include "diagnostics/faults.hpp"
#include "formats/input_spec.hpp"
#include "ir/bodies.hpp"
#include "ir/clone.hpp"
#include "ir/ops/traits.hpp"
#include "passes/edit/batch/batch.hpp"
#include "passes/edit/lookup.hpp"
#include "support/fail.hpp"

namespace suture::editing {
namespace {

/// The specs by the position of their input.
using Specs = std::map<std::size_t, InputSpec>;

Specs read_specs(const Graph& graph, const std::vector<std::string>& texts) {
  Specs specs;
  const std::vector<Value*> fed = fed_inputs(graph);
  for (const std::string& text : texts) {
    const InputSpec spec = parse_spec_among(text, input_names(graph), fed.size() == 1 ? fed.front()->name : "");
    const std::size_t index = find_input(graph, spec.name);
    const Value& input = *graph.inputs()[index];
    if (!input.type.is_tensor() || input.initializer() != nullptr)
      fail(Status::usage, "--input {}: {} is no tensor that must be fed", text, spec.name);
    if (!spec.dtype && !spec.shape)
      fail(Status::usage, "--input {}: give a dtype or sizes too, as in {}:{}", text, spec.name, input.type);
    if (spec.shape && input.type.shape && spec.shape->size() != input.type.shape->size())
      fail(Status::usage, "--input {}: {} has {} axes: it is {}", text, spec.name, input.type.shape->size(),
           input.type);
    InputSpec& merged = specs[index];
    if (spec.dtype) merged.dtype = spec.dtype;
    if (spec.shape) merged.shape = spec.shape;
  }
  return specs;
}

/// Where a fixed first size changes: in each input, the first axis that changes in the same way.
BatchAxes changing_batch(const Graph& graph, const Specs& specs) {
  std::optional<std::pair<Dim, Dim>> change;
  const auto sizes_at = [&](std::size_t input, std::size_t axis) {
    const auto& old = graph.inputs()[input]->type.shape;
    const auto& wanted = specs.at(input).shape;
    if (!old || !wanted || axis >= old->size()) return std::optional<std::pair<Dim, Dim>>();
    return std::optional(std::pair((*old)[axis], (*wanted)[axis].is_named() ? (*wanted)[axis] : Dim(-1)));
  };
  for (const auto& [input, spec] : specs) {
    const auto first = sizes_at(input, 0);
    if (!change && first && first->first.is_constant() && first->first != first->second) change = first;
  }
  BatchAxes axes;
  for (const auto& [input, spec] : specs) {
    for (std::size_t axis = 0; change && sizes_at(input, axis); ++axis) {
      if (sizes_at(input, axis) == change) axes.emplace(input, axis);
    }
  }
  return axes;
}

/// If the axes are not a batch, changes nothing and returns the reason.
std::string try_freeing(const Editor& editor, const BatchAxes& axes) try {
  Model copy = clone(editor.model);
  Report report = editor.report;
  Context context(editor.options, report);
  free_batch({copy, context}, axes, Dim::fresh());
  editor.model = std::move(copy);
  editor.report = std::move(report);
  return "";
} catch (const Error& error) {
  if (error.status() != Status::model) throw;
  return error.what();
}

/// Declared types count where inference knows nothing, as after a custom operator, and must not outlive the sizes that
/// they were for. Says whether a fixed size has changed.
bool resize(Graph& graph, const Specs& specs) {
  std::vector<Type> inputs;
  std::ranges::transform(graph.inputs(), std::back_inserter(inputs), &Value::type);
  std::unordered_map<Dim, Dim> changes;
  bool has_moved = false;
  for (const auto& [index, spec] : specs) {
    if (!spec.shape) continue;
    const Shape old = std::exchange(inputs[index].shape, spec.shape).value_or(Shape());
    for (std::size_t axis = 0; axis < old.size(); ++axis) {
      const Dim size = (*spec.shape)[axis];
      has_moved |= old[axis].is_constant() && old[axis] != size;
      if (changes.emplace(old[axis], size).first->second != size) changes[old[axis]] = Dim::fresh();
    }
  }
  const auto changed = [&](Dim symbol) { return changes.contains(symbol) ? changes.at(symbol) : symbol; };
  for_each_type(graph, [&](Type& type) {
    if (!type.shape) return;
    for (Dim& size : *type.shape) size = has_moved ? Dim::fresh() : size.substitute(changed);
  });
  for (std::size_t index = 0; index < inputs.size(); ++index) graph.inputs()[index]->type = inputs[index];
  return has_moved;
}

/// A Reshape of a dynamic tensor to fixed sizes. Inference accepts it, since it works at one size.
const Node* rigid_reshape(const Graph& graph) {
  for (const Node* node : all_nodes(graph)) {
    if (!node->is("Reshape") || node->input(0) == nullptr || !node->input(0)->type.shape) continue;
    const Dim count = element_count(*node->input(0)->type.shape);
    const auto& result = node->output().type.shape;
    if (count.is_named() && !count.is_constant() && result && constant_sizes(*result)) return node;
  }
  return nullptr;
}

using OldShapes = std::unordered_map<const Node*, Shape>;

OldShapes shapes_of_first_inputs(const Graph& graph) {
  OldShapes shapes;
  walk(graph, [&](const Node& node) {
    if (node.input(0) != nullptr && node.input(0)->type.shape) shapes.emplace(&node, *node.input(0)->type.shape);
  });
  return shapes;
}

/// Whether the node has a constant that an exporter may have computed from a size of its first input that has changed.
bool keeps_old_size(const Node& node, const Shape& old) {
  const std::optional<Shape>& now = node.input(0)->type.shape;
  if (!now || now->size() != old.size() || !node.is_standard()) return false;
  // A pooling window over the whole input is what adaptive pooling becomes.
  const auto* window = has_trait(node, trait::linear_layer) ? nullptr : node.attribute<Ints>("kernel_shape");
  const Value* list = node.is("Slice")                      ? node.input(2)
                      : has_trait(node, trait::takes_shape) ? node.input(node.signature().inputs.size() - 1)
                                                            : nullptr;
  const Shape sizes = list != nullptr ? list->type.contents.value_or(Shape()) : Shape();
  for (std::size_t axis = 0; axis < old.size(); ++axis) {
    if (!old[axis].is_constant() || old[axis] == (*now)[axis]) continue;
    if (window != nullptr && axis >= 2 && axis - 2 < window->size() && old[axis] == (*window)[axis - 2]) return true;
    if (node.is("Resize") && axis < sizes.size() && sizes[axis].is_constant()) return true;
    // In a list of sizes, a 1 is mostly a new axis, and a size that another axis still has may be meant for that.
    const auto explained = std::ranges::count(*now, old[axis]);
    if (old[axis] != 1 && std::ranges::count(sizes, old[axis]) > explained) return true;
  }
  return false;
}

void require_no_old_sizes(const Editor& editor, const OldShapes& old_shapes) {
  if (editor.context.assumes("constant_sizes")) return;
  walk(editor.graph(), [&](const Node& node) {
    const auto old = old_shapes.find(&node);
    if (old == old_shapes.end() || !keeps_old_size(node, old->second)) return;
    fail(Status::model,
         "the input of {} changes from {} to {}, but the node has constant sizes that the exporter may have computed "
         "from the old ones. Export the model again with these axes dynamic. If the constants are meant to stay, pass "
         "--assume constant_sizes.",
         place_of(node), shape_text(old->second), node.input(0)->type);
  });
}

/// The input is cast back at once, so that the model computes as before.
void retype(const Editor& editor, Value& input, DType dtype) {
  const DType old = std::exchange(input.type.dtype, dtype);
  if (old == dtype) return;
  const std::vector<Use> uses = input.uses();
  Value& restored = editor.cast(input, old, *editor.graph().begin());
  for (const Use& use : uses) use.user->set_input(use.index, &restored);
}

}  // namespace

void apply(const Editor& editor, const edits::SetInputs& edit) {
  const Specs specs = read_specs(editor.graph(), edit.specs);
  const BatchAxes batch = changing_batch(editor.graph(), specs);
  const std::string why_no_batch = batch.empty() ? "" : try_freeing(editor, batch);
  const OldShapes old_shapes = shapes_of_first_inputs(editor.graph());
  if (resize(editor.graph(), specs)) {
    const bool fits = editor.infer().empty();
    const Node* reshape = rigid_reshape(editor.graph());
    if (!why_no_batch.empty() && (!fits || reshape != nullptr)) throw Error(Status::model, why_no_batch);
    if (reshape != nullptr) {
      fail(Status::model,
           "{} reshapes to {}, and so works only at the old sizes. Export the model again with these axes dynamic.",
           place_of(*reshape), shape_text(*reshape->output().type.shape));
    }
    if (fits) require_no_old_sizes(editor, old_shapes);
    if (!why_no_batch.empty()) editor.report.note(fmt::format("The first axis was only resized, as {}", why_no_batch));
  }
  for (const auto& [index, spec] : specs) {
    if (spec.dtype) retype(editor, *editor.graph().inputs()[index], *spec.dtype);
  }
}

void apply(const Editor& editor, const edits::PinSize& edit) {
  std::vector<std::string> names;
  for (const Value* input : editor.graph().inputs()) {
    for (const Dim size : input->type.shape.value_or(Shape())) {
      for (const Dim symbol : size.symbols()) {
        if (symbol.is_named()) names.push_back(format_as(symbol));
      }
    }
  }
  if (std::ranges::count(names, edit.name) == 0) reject_unknown("named size", edit.name, names);
  if (edit.size < 0) fail(Status::usage, "{} is not a size", edit.size);
  const Dim pinned = Dim::symbol(edit.name);
  const auto pin = [&](Dim symbol) { return symbol == pinned ? Dim(edit.size) : symbol; };
  for_each_type(editor.graph(), [&](Type& type) {
    if (!type.shape) return;
    for (Dim& size : *type.shape) {
      // A file holds `2*batch` as one name.
      const Dim expression = size.is_symbol() && size != pinned ? Dim::parse(format_as(size)).value_or(size) : size;
      if (std::ranges::count(expression.symbols(), pinned) > 0) size = expression.substitute(pin);
    }
  });
}

}  // namespace suture::editing

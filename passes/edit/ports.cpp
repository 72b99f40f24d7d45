// The edits that change which values are the model's inputs and outputs, and what they are called.

#include <algorithm>

#include "diagnostics/faults.hpp"
#include "formats/input_spec.hpp"
#include "passes/edit/lookup.hpp"
#include "passes/edit/steps.hpp"
#include "support/fail.hpp"

namespace suture::editing {
namespace {

/// A value that is to be an input or an output, and so needs a type.
struct Port {
  std::string name;
  Value* value;
  Type type;
};

Port find_port(const Model& model, const std::string& text) {
  const InputSpec spec = parse_spec_among(text, value_names(*model.graph));
  Value& value = find_value(model, spec.name);
  Type type = value.type;
  if (spec.dtype || spec.shape)
    type = Type::tensor(spec.dtype.value_or(type.dtype), spec.shape ? spec.shape : type.shape);
  if (contradicts(type, value.type)) fail(Status::usage, "{}: `{}` is {}", text, spec.name, value.type);
  if (!type.is_ranked() && type.element == nullptr) {
    fail(Status::usage, "the type of `{0}` cannot be inferred. Give it too, as in '{0}:float32[batch,64]'.", spec.name);
  }
  type.contents.reset();
  return {spec.name, &value, std::move(type)};
}

void add_output(Graph& graph, const Port& port) {
  if (std::ranges::count(output_names(graph), port.name) > 0) return;
  graph.add_output(*port.value, port.name);
  graph.output_slot(graph.outputs().size() - 1).declared = port.type;
  if (!port.value->type.is_ranked()) port.value->type = port.type;
}

/// The new inputs come first, in the order given.
void cut_at(Graph& graph, const Port& port, std::size_t position) {
  Value& input = graph.add_undefined(port.name);
  input.type = port.type;
  input.annotations = port.value->annotations;
  graph.insert_input(position, input);
  port.value->replace_uses_with(input);
  port.value->name.clear();
}

bool is_optional(const Use& use) {
  const Parameter* parameter = use.user->signature().input_at(use.index);
  return parameter != nullptr && parameter->optional;
}

}  // namespace

void apply(const Editor& editor, const edits::Extract& edit) {
  Graph& graph = editor.graph();
  std::vector<Port> starts;
  std::vector<Port> ends;
  for (const std::string& text : edit.inputs) {
    Port port = find_port(editor.model, text);
    if (std::ranges::count(starts, port.value, &Port::value) == 0) starts.push_back(std::move(port));
  }
  ends.reserve(edit.outputs.size());
  for (const std::string& text : edit.outputs) ends.push_back(find_port(editor.model, text));
  while (!ends.empty() && !graph.outputs().empty()) graph.remove_output(graph.outputs().size() - 1);
  for (const Port& port : ends) add_output(graph, port);
  for (std::size_t index = 0; index < starts.size(); ++index) cut_at(graph, starts[index], index);
  editor.prune();

  for (std::size_t index = graph.inputs().size(); index-- > 0;) {
    const Value& input = *graph.inputs()[index];
    if (input.uses().empty() && index < starts.size()) {
      fail(Status::usage, "no output depends on `{}`, so the part cannot begin there", input.name);
    } else if (input.uses().empty()) {
      graph.remove_input(index);
    } else if (!starts.empty() && index >= starts.size() && input.initializer() == nullptr) {
      editor.report.note(fmt::format("The part needs the input {} too, so that stays.", input.name));
    }
  }
}

void apply(const Editor& editor, const edits::AddOutput& edit) {
  add_output(editor.graph(), find_port(editor.model, edit.value));
}

void apply(const Editor& editor, const edits::DropOutput& edit) {
  editor.graph().remove_output(find_output(editor.graph(), edit.name));
}

void apply(const Editor& editor, const edits::DropInput& edit) {
  editor.prune();
  const std::size_t index = find_input(editor.graph(), edit.name);
  const Value& input = *editor.graph().inputs()[index];
  while (input.initializer() == nullptr && !input.uses().empty()) {
    const Use use = input.uses().back();
    if (!is_optional(use)) {
      fail(Status::model,
           "the input `{}` cannot be dropped, as {} needs it. Give it a value with --constant, or first drop the "
           "outputs that depend on it.",
           edit.name, use.user->is_exit() ? "an output" : place_of(*use.user));
    }
    use.user->set_input(use.index, nullptr);
    editor.report.note(fmt::format("The default now stands for {} in {}.", edit.name, place_of(*use.user)));
  }
  editor.graph().remove_input(index);
}

void apply(const Editor& editor, const edits::Rename& edit) {
  Graph& graph = editor.graph();
  Value& value = find_value(editor.model, edit.name);
  if (edit.new_name == edit.name) return;
  if (edit.new_name.empty()) fail(Status::usage, "the new name of `{}` is empty", edit.name);
  if (Value* holder = value_named(graph, edit.new_name)) {
    if (std::ranges::count(input_names(graph), edit.new_name) + std::ranges::count(output_names(graph), edit.new_name) >
        0)
      fail(Status::usage, "`{}` is the name of an input or output already. Rename that first.", edit.new_name);
    // The writer generates a new name for it.
    holder->name.clear();
  }
  if (value.name == edit.name) value.name = edit.new_name;
  for (std::size_t index = 0; index < graph.outputs().size(); ++index) {
    if (graph.output_slot(index).name == edit.name) graph.output_slot(index).name = edit.new_name;
  }
}

}  // namespace suture::editing

#include "passes/lower/walk.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/shapes/infer.hpp"
#include "formats/placeholders/weight_storage.hpp"
#include "ir/clone.hpp"
#include "ir/placeholder.hpp"
#include "passes/lower/example.hpp"
#include "passes/lower/functionalize.hpp"
#include "rewrite/builder/onnx_call.hpp"
#include "rewrite/builder/torch_call.hpp"
#include "target/target.hpp"

namespace suture::lowering {
namespace {

/// What a standard node is given for an object.
Value& as_onnx_value(Heap& heap, Object& object) {
  const Val value = read(heap, object);
  const bool is_tensor_list = value.is_list() && std::ranges::any_of(value.elements(), &Val::is_tensor);
  return (is_tensor_list ? read_packed(heap, object) : value).value();
}

bool is_untyped(Val value) {
  if (value.is_list()) return std::ranges::any_of(value.elements(), is_untyped);
  return value.is_tensor() && !value.is_sequence() && !value.type().is_ranked();
}

/// The value as a tensor, even if it is a constant or a list of the placeholder form.
Val opaque(Value& value) { return Builder::current().keep({.kind = Val::Kind::tensor, .value = &value}); }

/// Explains the placeholders from which PyTorch's TorchScript exporter dropped what a lowering would need.
void decline_if_lost(const Node& node) {
  const std::string way_out = ". Save the model with torch.export.save, and convert that file";
  if (node.is("prim::PythonOp")) decline("it is an autograd.Function, whose code is not in the file" + way_out);
  if (!node.is("prim::Placeholder")) return;
  const auto write = node.attribute_or<std::string>("name", "in-place write, such as an index_put");
  decline("the exporter left out the indices and values of this " + write + way_out);
}

constexpr std::string_view no_rule = "no rule lowers it";

}  // namespace

Object* Walk::find(const Value* value) const {
  const auto found = objects_.find(value);
  return found == objects_.end() ? nullptr : &found->second->current();
}

Object& Walk::object(const Value* value) {
  if (value == nullptr) return heap.add(Val());
  Object* found = find(value);
  if (found == nullptr) {
    // A sparse initializer, which lives in the annotations of the outermost graph.
    Graph* top = &builder_->graph();
    while (top->parent() != nullptr) top = top->parent();
    Value& undefined = top->add_undefined(value->name);
    undefined.type = value->type;
    return heap.add(Val::of(&undefined));
  }
  return *found;
}

Objects Walk::objects(std::span<Value* const> values) {
  Objects found;
  for (const Value* value : values) found.push_back(&object(value));
  return found;
}

Object& Walk::add_initializer(const Value& initializer) {
  const Tensor& tensor = *initializer.initializer();
  const bool is_split = is_complex(tensor.dtype());
  Value& copy = builder_->graph().add_initializer(initializer.name, is_split ? tensor.as_real() : tensor);
  copy.annotations = initializer.annotations;
  const std::optional<WeightStorage> storage = take_storage(copy);
  const bool is_dense =
      storage ? storage->is_contiguous : tensor.file_range() || tensor.shape().size() < 2 || initializer.name.empty();
  const Val value = is_split ? Val::of(&copy).as_complex() : Val::of(&copy);
  Object& made = heap.add(value, is_dense ? Object::Layout::contiguous : Object::Layout::unknown);
  made.is_weight = !initializer.name.empty();
  if (storage) {
    made.storage_offset = storage->offset;
    link(made, *storages_.try_emplace(storage->number, &made).first->second);
  }
  define(initializer, made);
  return made;
}

std::pair<Value*, Val> Walk::add_input(const std::string& name, Type type) {
  const bool is_split = is_complex(type.dtype) && type.shape;
  if (is_split) {
    type.dtype = real_dtype(type.dtype);
    type.shape->emplace_back(2);
    note(fmt::format("The complex input {} is real, with a last axis of 2.", name));
  }
  Value& input = builder_->graph().add_input(name, std::move(type));
  return {&input, is_split ? Val::of(&input).as_complex() : Val::of(&input)};
}

Objects Walk::run(const Graph& graph, const Objects& inputs) {
  if (inputs.size() != graph.inputs().size()) decline("a branch or loop body has the wrong number of inputs");
  for (std::size_t index = 0; index < inputs.size(); ++index) define(*graph.inputs()[index], *inputs[index]);
  for (const Value* initializer : graph.initializers()) add_initializer(*initializer);
  const std::string name = builder_->node_name;
  const auto origin = builder_->origin;
  run_nodes(graph);
  builder_->node_name = name;
  builder_->origin = origin;
  return objects(graph.outputs());
}

void Walk::run_nodes(const Graph& graph) {
  const Heap::Checkpoint start = heap.checkpoint();
  for (const Node& node : graph) {
    builder_->node_name = node.name;
    builder_->origin = node.origin;
    if (!node.is_standard()) {
      builder_->origin =
          std::make_shared<const Origin>(Origin{node.origin ? node.origin->source : "", node.signature().name});
    }
    const Builder::Mark mark = builder_->mark();
    const Heap::Checkpoint checkpoint = heap.checkpoint();
    Objects results;
    try {
      results = run_node(node);
      record_example(*this, node, mark, results);
    } catch (Declined& declined) {
      heap.undo(checkpoint);
      heap.expire(checkpoint, heap.checkpoint());
      builder_->roll_back(mark);
      results = keep_node(node, std::move(declined.reason));
    }
    for (const Value* output : node.outputs())
      define(*output, output->index() < results.size() ? *results[output->index()] : heap.add(Val()));
    if (&graph == source_->graph.get() && node.signature().domain == "prim" && node.attribute("state") != nullptr)
      on_attribute(node);
    if (heap.checkpoint().changes != checkpoint.changes) heap.squash(start);
  }
}

Objects Walk::run_node(const Node& node) {
  if (std::optional<Objects> results = run_on_untracked(*this, node)) return std::move(*results);
  if (node.is("If")) return run_if(*this, node);
  if (node.is("Loop")) return run_loop(*this, node);
  if (std::optional<Objects> results = run_container_operator(*this, node)) return std::move(*results);
  const bool has_rules = !builder_->context().lowerings->rooted_at(node.signature().name).empty();
  if (!node.is_standard() && (target == nullptr || !target->has_vendor_operator(node))) {
    if (!has_rules) decline_if_lost(node);
    if (has_rules || is_torch_domain(node.signature().domain)) return run_operator(*this, node);
    if (source_->function_called_by(node) == nullptr) decline(std::string(no_rule));
  }

  Node& copy = copy_node(node, [&](Object& operand) -> Value& { return as_onnx_value(heap, operand); });
  if (node.is_standard()) {
    for (Value* output : copy.outputs()) output->type = {};
    // A contradiction is left for the repairs, or for the check that follows them.
    infer_node(copy);
  }
  return results_of(copy);
}

Node& Walk::copy_node(const Node& node, const std::function<Value&(Object&)>& value_for) {
  ValueMap map;
  for (const Value* operand : operands(node)) {
    if (!map.contains(operand)) map[operand] = &value_for(object(operand));
  }
  return clone_before(builder_->position(), node, map);
}

Objects Walk::results_of(const Node& copy) {
  Objects results;
  for (Value* output : copy.outputs()) results.push_back(&heap.add(opaque(*output), Object::Layout::contiguous));
  return results;
}

Objects Walk::keep_node(const Node& node, std::string reason) {
  Vals given;
  Heap::Changes touched;
  Node& copy = copy_node(node, [&](Object& operand) -> Value& {
    Value& value = placeholder_value(given.emplace_back(read(heap, operand)));
    if (operand.is_container()) touched.emplace_back(&operand, State{.value = opaque(value)});
    return value;
  });
  // Only dtype and rank are believed: exporters declare the sizes of their sample.
  for (Value* output : copy.outputs()) {
    if (is_complex(output->type.dtype)) output->type = {};
    if (output->type.shape && is_torch_domain(node.signature().domain)) {
      std::ranges::generate(*output->type.shape, Dim::fresh);
    }
  }
  blame(copy, given, std::move(reason));
  if (has_effect(node)) {
    heap.redo(touched);
    for (const Value* operand : operands(node)) lose_track_of(*this, object(operand));
  }
  return results_of(copy);
}

void Walk::blame(Node& placeholder, const Vals& arguments, std::string reason) {
  const bool lacks_rule = reason == no_rule && !is_python_overload(placeholder.signature());
  give_reason(placeholder, {std::move(reason), !lacks_rule && std::ranges::any_of(arguments, is_untyped)});
}

void Walk::give_reason(Node& node, Reason reason) {
  node.origin = std::make_shared<const Origin>(node.origin ? *node.origin : Origin{});
  reasons.emplace(node.origin, std::move(reason));
}

Val Walk::undecided(Type type, std::string reason) {
  Node& node = builder_->insert(open_signature("prim::Undecided"), {}, 1);
  type.contents.reset();
  node.output().type = std::move(type);
  give_reason(node, {std::move(reason)});
  return Val::of(&node.output());
}

}  // namespace suture::lowering

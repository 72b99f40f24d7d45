#include <algorithm>
#include <unordered_map>

#include "diagnostics/faults.hpp"
#include "handles/functions.hpp"
#include "handles/links.hpp"
#include "handles/operators.hpp"
#include "handles/state.hpp"
#include "ir/constant.hpp"
#include "ir/dead_code.hpp"
#include "ir/ops/signature_mismatch.hpp"
#include "support/fail.hpp"

namespace suture::graph {
namespace {

using detail::State;

std::size_t required_results(const Signature& signature) {
  return std::max<std::size_t>(std::ranges::count(signature.outputs, false, &Parameter::optional), 1);
}

/// An operator that takes a graph is not whole until that is added.
void require_fit(ir::Node& node) {
  const Signature& signature = node.signature();
  if (signature.family != Signature::Family::onnx) return;
  if (std::ranges::count(signature.attributes, Parameter::Kind::graph, &Parameter::kind) > 0) return;
  const std::optional<std::string> reason = signature_mismatch(node, signature);
  if (!reason) return;
  node.graph().erase(node);
  fail(Status::usage, "in the model's opset, {} {}", signature.name, *reason);
}

}  // namespace

std::vector<Node> Graph::nodes() const {
  State& state = State::of(*this);
  std::vector<Node> all;
  for (ir::Node& node : state[*this]) all.push_back(state.handle(node));
  return all;
}

std::vector<Node> Graph::walk() const {
  State& state = State::of(*this);
  std::vector<Node> all;
  ir::walk(state[*this], [&](ir::Node& node) { all.push_back(state.handle(node)); });
  return all;
}

std::vector<Value> Graph::inputs() const {
  State& state = State::of(*this);
  return state.handles(state[*this].inputs());
}

std::vector<Value> Graph::outputs() const {
  State& state = State::of(*this);
  return state.handles(state[*this].outputs());
}

std::vector<Value> Graph::initializers() const {
  State& state = State::of(*this);
  return state.handles(state[*this].initializers());
}

std::optional<Node> Graph::owner() const {
  State& state = State::of(*this);
  ir::Node* node = state[*this].owner();
  return node != nullptr ? std::optional(state.handle(*node)) : std::nullopt;
}

Value Graph::value(std::string_view name) const {
  State& state = State::of(*this);
  ir::Graph& graph = state[*this];
  ir::Value& found = state.names(graph).value(name);
  if (!graph.encloses(found.graph())) fail(Status::usage, "{:?} is in {}", name, place_of(found.graph()));
  return state.handle(found);
}

Node Graph::node(std::string_view name) const {
  State& state = State::of(*this);
  ir::Graph& graph = state[*this];
  ir::Node& found = state.names(graph).node(name);
  if (!graph.encloses(found.graph())) fail(Status::usage, "{:?} is in {}", name, place_of(found.graph()));
  return state.handle(found);
}

Value Graph::add_input(const std::string& name, const Type& type) const {
  State& state = State::to_retype(*this);
  ir::Graph& graph = state[*this];
  state.names(graph).require_free(name);
  ir::Value& input = graph.add_input(name, detail::to_ir(type));
  state.names(graph).give(input, name);
  state.types().touch(graph.exit());
  return state.handle(input);
}

void Graph::add_input(const Value& weight) const {
  State& state = State::to_retype(*this);
  ir::Graph& graph = state[*this];
  ir::Value& value = state[weight];
  if (value.initializer() == nullptr || &value.graph() != &graph || &graph != state.model().graph.get())
    fail(Status::usage, "{} is no weight of the main graph, so it cannot become an input", value.name);
  if (!value.is_graph_input()) graph.insert_input(graph.inputs().size(), value);
  state.types().touch_users(value);
}

void Graph::remove_input(const Value& input) const {
  State& state = State::to_retype(*this);
  ir::Graph& graph = state[*this];
  const ir::Value& value = state[input];
  const auto found = std::ranges::find(graph.inputs(), &value);
  if (found == graph.inputs().end()) fail(Status::usage, "{} is no input of {}", value.name, place_of(graph));
  if (value.initializer() == nullptr && !value.uses().empty()) {
    fail(Status::usage, "the input {} cannot be removed: it is read by {}. Replace its uses first.", value.name,
         place_of(*value.uses().front().user));
  }
  const std::ptrdiff_t position = found - graph.inputs().begin();
  for (ir::Node* call : detail::calls_of(state.model(), graph)) {
    std::vector<ir::Value*> arguments(call->inputs().begin(), call->inputs().end());
    if (position < std::ssize(arguments)) arguments.erase(arguments.begin() + position);
    call->set_inputs(std::move(arguments));
  }
  graph.remove_input(position);
  state.types().touch_users(value);
  state.types().touch(graph.exit());
}

Value Graph::add_initializer(const Tensor& tensor, const std::string& name) const {
  State& state = State::to_edit(*this);
  ir::Graph& graph = state[*this];
  detail::Names& names = state.names(graph);
  if (!name.empty()) names.require_free(name);
  ir::Value& weight = graph.add_initializer("", detail::Elements::of(tensor));
  names.give(weight, name.empty() ? names.invent("constant") : name);
  return state.handle(weight);
}

Node Graph::add_node(std::string_view op, const Inputs& inputs, const Attributes& attributes,
                     std::optional<std::size_t> output_count) const {
  State& state = State::to_retype(*this);
  ir::Graph& graph = state[*this];
  const Signature& signature = detail::signature_named(state.model(), graph, op);
  if (output_count == 0 || output_count > detail::most_links)
    fail(Status::usage, "no node has {} results", *output_count);
  std::vector<ir::Attribute> fitted;
  for (const auto& [name, value] : attributes)
    fitted.push_back({name, detail::fitted_attribute(state.model(), graph, signature, name, value)});
  std::vector<ir::Value*> values;
  for (const std::optional<Value>& input : inputs) {
    values.push_back(input ? &state[*input] : nullptr);
    if (input) detail::make_available(*values.back(), graph.exit());
  }

  detail::Names& names = state.names(graph);
  ir::Node& node = graph.append(signature, std::move(values), output_count.value_or(required_results(signature)));
  node.attributes = std::move(fitted);
  if (const Function* called = state.model().function_called_by(node); called != nullptr && !output_count) {
    while (node.outputs().size() < called->body->outputs().size()) node.add_output();
  }
  for (ir::Value* output : node.outputs()) names.give(*output, names.invent(signature.op_type));
  require_fit(node);
  if (node.is("Constant")) normalize_constant(node);
  state.types().touch(node);
  return state.handle(node);
}

void Graph::set_outputs(const std::vector<Value>& values) const {
  State& state = State::to_retype(*this);
  ir::Graph& graph = state[*this];
  for (const ir::Node* call : detail::calls_of(state.model(), graph)) {
    if (call->outputs().size() > values.size() && values.size() < graph.outputs().size())
      fail(Status::usage, "{} takes {} results of this function. Replace that call first.", place_of(*call),
           call->outputs().size());
  }
  std::vector<ir::Value*> outputs;
  for (const Value& value : values) detail::make_available(*outputs.emplace_back(&state[value]), graph.exit());

  std::unordered_map<const ir::Value*, OutputSlot> slots;
  for (std::size_t index = 0; const ir::Value* output : graph.outputs())
    slots.emplace(output, graph.output_slot(index++));
  while (!graph.outputs().empty()) graph.remove_output(graph.outputs().size() - 1);
  for (ir::Value* output : outputs) {
    if (output->name.empty()) state.names(graph).give(*output, state.names(graph).invent("output"));
    graph.add_output(*output, output->name);
    if (slots.contains(output)) graph.output_slot(graph.outputs().size() - 1) = slots.at(output);
  }
  state.types().touch(graph.exit());
}

std::size_t Graph::cleanup() const {
  State& state = State::to_retype(*this);
  ir::Graph& graph = state[*this];
  state.types().touch(graph.exit());
  return remove_dead_code(graph);
}

}  // namespace suture::graph

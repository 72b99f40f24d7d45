#include <algorithm>

#include "diagnostics/faults.hpp"
#include "formats/onnx/skeleton.hpp"
#include "handles/links.hpp"
#include "handles/operators.hpp"
#include "handles/state.hpp"
#include "ir/constant.hpp"
#include "support/fail.hpp"

namespace suture::graph {
namespace {

using detail::State;

ir::Value* made_available(const State& state, const std::optional<Value>& value, ir::Node& user) {
  if (!value) return nullptr;
  detail::make_available(state[*value], user);
  return &state[*value];
}

int depth_of(const ir::Graph& graph) { return graph.parent() == nullptr ? 1 : 1 + depth_of(*graph.parent()); }

}  // namespace

std::string Node::op() const { return State::of(*this)[*this].signature().name; }

void Node::set_op(std::string_view op) const {
  State& state = State::to_retype(*this);
  ir::Node& node = state[*this];
  const Signature& signature = detail::signature_named(state.model(), node.graph(), op);
  // The results of a custom operator keep their old types as declarations, so those types are inferred first.
  for (const ir::Value* output : node.outputs()) state.types().of(*output);
  for (ir::Value* output : node.outputs()) output->type.contents.reset();
  node.set_signature(signature);
  state.types().touch(node);
}

std::string Node::name() const { return State::of(*this)[*this].name; }
void Node::set_name(const std::string& name) const { State::to_edit(*this)[*this].name = name; }

Inputs Node::inputs() const {
  State& state = State::of(*this);
  Inputs values;
  for (ir::Value* input : state[*this].inputs())
    values.push_back(input != nullptr ? std::optional(state.handle(*input)) : std::nullopt);
  return values;
}

void Node::set_inputs(const Inputs& values) const {
  State& state = State::to_retype(*this);
  ir::Node& node = state[*this];
  std::vector<ir::Value*> inputs;
  for (const std::optional<Value>& value : values) inputs.push_back(made_available(state, value, node));
  node.set_inputs(std::move(inputs));
  state.types().touch(node);
}

void Node::set_input(std::size_t index, const std::optional<Value>& value) const {
  State& state = State::to_retype(*this);
  ir::Node& node = state[*this];
  if (index >= detail::most_links) fail(Status::usage, "no node has an input {}", index);
  node.set_input(index, made_available(state, value, node));
  state.types().touch(node);
}

std::vector<Value> Node::outputs() const {
  State& state = State::of(*this);
  return state.handles(state[*this].outputs());
}

Value Node::output(std::size_t index) const {
  State& state = State::of(*this);
  const ir::Node& node = state[*this];
  if (index >= node.outputs().size()) fail(Status::usage, "{} has no result {}", place_of(node), index);
  return state.handle(node.output(index));
}

std::vector<std::string> Node::attribute_names() const {
  std::vector<std::string> names;
  std::ranges::transform(State::of(*this)[*this].attributes, std::back_inserter(names), &ir::Attribute::name);
  return names;
}

std::optional<Attribute> Node::attribute(std::string_view name) const {
  State& state = State::of(*this);
  const ir::Node& node = state[*this];
  const AttributeValue* value = node.attribute(name);
  if (value == nullptr) return std::nullopt;
  if (const auto* tensor = std::get_if<ir::Tensor>(value)) return state.share(*tensor);
  if (std::optional<Attribute> plain = detail::to_public(*value)) return plain;
  fail(Status::usage, "the attribute {} of {} is of a kind that can only be kept or removed", name, place_of(node));
}

void Node::set_attribute(std::string_view name, const Attribute& value) const {
  State& state = State::to_retype(*this);
  ir::Node& node = state[*this];
  if (node.subgraph(name) != nullptr) fail(Status::usage, "the {} of {} is a graph", name, place_of(node));
  AttributeValue fitted = detail::fitted_attribute(state.model(), node.graph(), node.signature(), name, value);
  // A Constant has one attribute, whichever it is.
  if (node.is("Constant")) node.attributes.clear();
  node.set_attribute(name, std::move(fitted));
  if (node.is("Constant")) normalize_constant(node);
  state.types().touch(node);
}

void Node::remove_attribute(std::string_view name) const {
  State& state = State::to_retype(*this);
  state[*this].remove_attribute(name);
  state.types().touch(state[*this]);
}

std::map<std::string, Graph> Node::subgraphs() const {
  State& state = State::of(*this);
  std::map<std::string, Graph> graphs;
  for (const Subgraph& inner : state[*this].subgraphs()) graphs.emplace(inner.name, state.handle(*inner.graph));
  return graphs;
}

Graph Node::add_subgraph(const std::string& name) const {
  State& state = State::to_retype(*this);
  ir::Node& node = state[*this];
  detail::require_attribute(node.signature(), name);
  const Parameter* parameter = node.signature().attribute(name);
  if (parameter != nullptr && parameter->kind != Parameter::Kind::graph)
    fail(Status::usage, "the attribute {} of {} is no graph", name, place_of(node));
  if (node.subgraph(name) != nullptr || node.attribute(name) != nullptr)
    fail(Status::usage, "{} has a {} already", place_of(node), name);
  if (depth_of(node.graph()) >= max_graph_depth)
    fail(Status::usage, "no runtime loads graphs that are nested more than {} deep", max_graph_depth);
  ir::Graph& inner = node.add_subgraph(name, std::make_unique<ir::Graph>());
  inner.name = name;
  state.types().touch(node);
  return state.handle(inner);
}

Graph Node::graph() const {
  State& state = State::of(*this);
  return state.handle(state[*this].graph());
}

void Node::remove() const {
  State& state = State::to_retype(*this);
  ir::Node& node = state[*this];
  for (const ir::Value* output : node.outputs()) {
    if (output->uses().empty()) continue;
    fail(Status::usage, "{} cannot be removed: its result {} is read by {}. Replace its uses first.", place_of(node),
         output->name, place_of(*output->uses().front().user));
  }
  state.types().touch(node);
  node.graph().erase(node);
}

}  // namespace suture::graph

#include <algorithm>

#include "handles/links.hpp"
#include "handles/state.hpp"
#include "support/fail.hpp"

namespace suture::graph {
namespace {

using detail::State;

/// Calls `visit` with each output of a graph that holds `value`.
void for_each_slot(const ir::Value& value, const std::function<void(OutputSlot&)>& visit) {
  for (const Use& use : value.uses()) {
    if (use.user->is_exit()) visit(use.user->graph().output_slot(use.index));
  }
}

bool is_output_of(const ir::Graph& graph, const ir::Value& value) {
  return std::ranges::find(value.uses(), &graph.exit(), &Use::user) != value.uses().end();
}

/// Returns the value to put in the model's outputs for `replacement`, so that each output keeps its name.
ir::Value& take_over_output(State& state, ir::Value& old, ir::Value& replacement) {
  const bool can_be_renamed = replacement.producer() != nullptr && !is_output_of(*state.model().graph, replacement);
  ir::Value& heir = can_be_renamed ? replacement : detail::passed_on(state.model(), replacement);
  if (!can_be_renamed) state.types().touch(*heir.producer());
  detail::Names& names = state.names(old.graph());
  std::string name = names.invent(old.name);
  // An input that was passed straight through keeps its name, and the output gets the new one.
  if (!old.is_graph_input()) {
    std::string kept = old.name;
    names.give(old, std::exchange(name, std::move(kept)));
  }
  names.give(heir, name);
  return heir;
}

}  // namespace

std::string Value::name() const { return State::of(*this)[*this].name; }

void Value::set_name(const std::string& name) const {
  State& state = State::to_edit(*this);
  ir::Value& value = state[*this];
  if (name == value.name) return;
  if (!value.producer() && !value.initializer() && !value.is_graph_input())
    fail(Status::usage, "{} is a sparse initializer, which cannot be renamed", value.name);
  state.names(value.graph()).require_free(name);
  for_each_slot(value, [&](OutputSlot& slot) {
    if (slot.name == value.name) slot.name = name;
  });
  state.names(value.graph()).give(value, name);
}

Type Value::type() const {
  State& state = State::of(*this);
  const ir::Value& value = state[*this];
  return detail::to_public(state.with_named_sizes(value, state.types().of(value)));
}

void Value::set_type(const Type& type) const {
  State& state = State::to_retype(*this);
  ir::Value& value = state[*this];
  const ir::Type declared = detail::to_ir(type);
  const ir::Node* producer = value.producer();
  const bool is_custom = producer != nullptr && !producer->is_standard();
  if (value.initializer() != nullptr && contradicts(declared, value.initializer()->type()))
    fail(Status::usage, "{} holds a {}; give it other elements first", value.name, value.initializer()->type());
  if (is_custom || value.is_graph_input()) {
    value.type = declared;
    state.types().touch_users(value);
  } else {
    const ir::Type inferred = state.types().inferred(value);
    if (!value.is_graph_output() || contradicts(declared, inferred)) {
      fail(Status::usage, "{} is a {}, which follows from what it is computed from. Change that instead.", value.name,
           inferred);
    }
    for (const Dim size : declared.shape.value_or(suture::Shape{})) {
      if (size.is_symbol() && size.is_named()) state.output_size_names.insert(format_as(size));
    }
  }
  for_each_slot(value, [&](OutputSlot& slot) { slot.declared = declared; });
}

std::optional<Tensor> Value::constant() const {
  State& state = State::of(*this);
  const ir::Value& value = state[*this];
  const ir::Tensor* tensor = value.initializer() != nullptr ? value.initializer() : value.constant();
  return tensor != nullptr ? std::optional(state.share(*tensor)) : std::nullopt;
}

void Value::set_constant(const Tensor& tensor) const {
  State& state = State::to_retype(*this);
  ir::Value& value = state[*this];
  const ir::Tensor& elements = detail::Elements::of(tensor);
  if (ir::Node* producer = value.producer()) {
    if (!producer->is("Constant"))
      fail(Status::usage, "{} is computed, not a weight. Add an initializer, and replace its uses with that.",
           value.name);
    producer->attributes = {{"value", elements}};
    return state.types().touch(*producer);
  }
  if (value.is_graph_input() ? &value.graph() != state.model().graph.get() : value.initializer() == nullptr)
    fail(Status::usage, "{} is no weight and no input of the model, so it cannot hold elements", value.name);
  if (value.is_graph_input() && contradicts(value.type, elements.type()))
    fail(Status::usage, "the input {} is a {}, so its default cannot be a {}", value.name, value.type, elements.type());
  value.set_initializer(elements);
  state.types().touch_users(value);
}

std::optional<Node> Value::producer() const {
  State& state = State::of(*this);
  ir::Node* node = state[*this].producer();
  return node != nullptr ? std::optional(state.handle(*node)) : std::nullopt;
}

std::vector<Node> Value::users() const {
  State& state = State::of(*this);
  const ir::Value& value = state[*this];
  // A path is a user and then the nodes that it is nested in. Read backwards, paths compare as a walk meets them.
  std::vector<std::vector<ir::Node*>> paths;
  for (const Use& use : value.uses()) {
    if (use.user->is_exit()) continue;
    std::vector<ir::Node*>& path = paths.emplace_back();
    for (ir::Node* node = use.user; node != nullptr; node = node->graph().owner()) path.push_back(node);
  }
  const auto in_order = [](const ir::Node* a, const ir::Node* b) {
    return &a->graph() == &b->graph() ? a->precedes(*b) : std::less()(&a->graph(), &b->graph());
  };
  std::ranges::sort(paths, [&](const auto& a, const auto& b) {
    return std::lexicographical_compare(a.rbegin(), a.rend(), b.rbegin(), b.rend(), in_order);
  });
  paths.erase(std::ranges::unique(paths).begin(), paths.end());
  std::vector<Node> users;
  users.reserve(paths.size());
  for (const auto& path : paths) users.push_back(state.handle(*path.front()));
  return users;
}

Graph Value::graph() const {
  State& state = State::of(*this);
  return state.handle(state[*this].graph());
}

bool Value::is_input() const { return State::of(*this)[*this].is_graph_input(); }

bool Value::is_output() const {
  const ir::Value& value = State::of(*this)[*this];
  return is_output_of(value.graph(), value);
}

void Value::replace_uses_with(const Value& replacement) const {
  State& state = State::to_retype(*this);
  ir::Value& old = state[*this];
  ir::Value& fresh = state[replacement];
  if (&old == &fresh) return;
  ir::Graph& main = *state.model().graph;
  ir::Value* heir = nullptr;
  for (const Use& use : detail::make_available_instead(old, fresh)) {
    if (use.user == &main.exit()) {
      if (heir == nullptr) heir = &take_over_output(state, old, fresh);
      main.output_slot(use.index).name = heir->name;
    }
    use.user->set_input(use.index, use.user == &main.exit() ? heir : &fresh);
    state.types().touch(*use.user);
  }
}

}  // namespace suture::graph

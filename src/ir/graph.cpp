#include "ir/graph.hpp"

#include <algorithm>
#include <limits>
#include <stdexcept>

#include "ir/destruction_watch.hpp"
#include "ir/pinned.hpp"

namespace suture {
namespace {

/// The distance between the order numbers of neighbours, which leaves room to insert between them.
constexpr std::uint64_t order_step = std::uint64_t{1} << 32U;

}  // namespace

Graph::Graph(Graph* parent)
    : parent_(parent), exit_(new Node(*this, open_signature("graph::exit"))), first_(exit_.get()) {
  exit_->order_ = std::numeric_limits<std::uint64_t>::max();
}

Graph::~Graph() {
  drop_uses();
  for (const Node* node = first_; node != exit_.get();) delete std::exchange(node, node->next_);
  for (const auto& value : own_values_) DestructionWatch::tell(value.get());
  DestructionWatch::tell(this);
}

void Graph::drop_uses() {
  exit_->set_inputs({});
  for (Node& node : *this) {
    node.set_inputs({});
    for (const Subgraph& inner : node.subgraphs()) inner.graph->drop_uses();
  }
}

bool Graph::encloses(const Graph& inner) const {
  const Graph* graph = &inner;
  while (graph != nullptr && graph != this) graph = graph->parent_;
  return graph == this;
}

Value& Graph::add_undefined(std::string value_name) {
  Value& value = *own_values_.emplace_back(std::make_unique<Value>());
  value.name = std::move(value_name);
  value.graph_ = this;
  return value;
}

Value& Graph::add_input(std::string input_name, Type type) {
  Value& value = add_undefined(std::move(input_name));
  value.type = std::move(type);
  insert_input(inputs_.size(), value);
  return value;
}

void Graph::insert_input(std::size_t position, Value& value) {
  value.is_input_ = true;
  value.type.contents.reset();
  inputs_.insert(inputs_.begin() + static_cast<std::ptrdiff_t>(position), &value);
}

void Graph::remove_input(std::size_t index) {
  Value& value = *inputs_.at(index);
  if (!value.initializer_ && !value.uses_.empty()) throw std::logic_error("removing an input that is in use");
  value.is_input_ = false;
  if (value.initializer_) value.type = value.initializer_->type();
  inputs_.erase(inputs_.begin() + static_cast<std::ptrdiff_t>(index));
}

Value& Graph::add_initializer(std::string initializer_name, Tensor tensor) {
  Value& value = add_undefined(std::move(initializer_name));
  value.set_initializer(std::move(tensor));
  return value;
}

void Graph::remove_unused_initializers() {
  std::erase_if(initializers_, [](Value* value) {
    if (value->is_input_ || !value->uses_.empty() || is_pinned(*value)) return false;
    value->initializer_.reset();
    return true;
  });
}

void Graph::add_output(Value& value, std::string output_name) {
  exit_->set_input(slots_.size(), &value);
  slots_.emplace_back().name = std::move(output_name);
}

void Graph::remove_output(std::size_t index) {
  std::vector<Value*> kept(outputs().begin(), outputs().end());
  kept.erase(kept.begin() + static_cast<std::ptrdiff_t>(index));
  slots_.erase(slots_.begin() + static_cast<std::ptrdiff_t>(index));
  exit_->set_inputs(std::move(kept));
}

Graph::Iterator& Graph::Iterator::operator++() {
  // An erased node still points to what followed it.
  node_ = node_->next_;
  while (node_->erased_ && !node_->is_exit()) node_ = node_->next_;
  return *this;
}

Graph::Iterator Graph::Iterator::operator++(int) {
  const Iterator before = *this;
  ++*this;
  return before;
}

Node& Graph::append(const Signature& signature, std::vector<Value*> inputs, std::size_t output_count) {
  return insert_before(*exit_, signature, std::move(inputs), output_count);
}

Node& Graph::insert_before(Node& position, const Signature& signature, std::vector<Value*> inputs,
                           std::size_t output_count) {
  Node& node = *new Node(*this, signature);
  link_before(position, node);
  node.set_inputs(std::move(inputs));
  for (std::size_t index = 0; index < output_count; ++index) node.add_output();
  return node;
}

void Graph::move_before(Node& position, Node& node) {
  node.graph_->unlink(node);
  node.graph_ = this;
  for (const Subgraph& inner : node.subgraphs()) inner.graph->parent_ = this;
  link_before(position, node);
}

void Graph::splice_before(Node& position, Graph& inner) {
  while (!inner.first_->is_exit()) move_before(position, *inner.first_);
  for (Value* value : std::exchange(inner.initializers_, {})) {
    Value& moved = add_initializer(value->name, *value->initializer_);
    moved.annotations = value->annotations;
    value->replace_uses_with(moved);
  }
}

void Graph::erase(Node& node) {
  if (std::ranges::any_of(node.outputs_, [](const Value* value) { return !value->uses_.empty(); })) {
    throw std::logic_error("erasing a " + node.signature().name + " whose result is in use");
  }
  unlink(node);
  erased_.emplace_back(&node);
  node.set_inputs({});
  node.erased_ = true;
  for (const Subgraph& inner : node.subgraphs()) {
    inner.graph->drop_uses();
    std::vector<Node*> nested;
    walk(*inner.graph, [&](Node& each) { nested.push_back(&each); });
    for (Node* each : nested) each->erased_ = true;
  }
}

void Graph::link_before(Node& position, Node& node) {
  Node* previous = position.previous_;
  const auto low = [&] { return previous != nullptr ? previous->order_ : 0; };
  if (position.order_ - low() < 2) make_room_after(previous);
  // Builders insert many nodes before one position, so most of the gap is left after the new node.
  node.order_ = low() + std::clamp<std::uint64_t>((position.order_ - low()) / 64, 1, order_step);
  node.previous_ = previous;
  node.next_ = &position;
  position.previous_ = &node;
  (previous != nullptr ? previous->next_ : first_) = &node;
  ++node_count_;
}

/// Spreads out the shortest run of nodes after `node` whose order numbers leave enough room.
void Graph::make_room_after(Node* node) {
  constexpr std::uint64_t least_gap = 1U << 16U;
  const std::uint64_t low = node != nullptr ? node->order_ : 0;
  Node* first = node != nullptr ? node->next_ : first_;
  Node* last = first;
  std::uint64_t count = 1;
  for (; !last->is_exit() && (last->order_ - low) / count < least_gap * count; last = last->next_) ++count;
  const std::uint64_t gap = std::min((last->order_ - low) / count, order_step);
  std::uint64_t order = low;
  for (Node* each = first; each != last; each = each->next_) each->order_ = order += gap;
}

void Graph::unlink(Node& node) {
  (node.previous_ != nullptr ? node.previous_->next_ : first_) = node.next_;
  node.next_->previous_ = node.previous_;
  --node_count_;
}

void walk(const Graph& graph, const std::function<void(Node&)>& visit) {
  for (Node& node : graph) {
    visit(node);
    if (node.is_erased()) continue;
    for (const Subgraph& inner : node.subgraphs()) walk(*inner.graph, visit);
  }
}

bool any_node(const Graph& graph, const std::function<bool(const Node&)>& holds) {
  bool found = false;
  walk(graph, [&](const Node& node) { found = found || holds(node); });
  return found;
}

void walk_graphs(Graph& graph, const std::function<void(Graph&)>& visit) {
  visit(graph);
  for (const Node& node : graph) {
    for (const Subgraph& inner : node.subgraphs()) walk_graphs(*inner.graph, visit);
  }
}

Node* ancestor_in(const Graph& graph, Node& node) {
  Node* ancestor = &node;
  while (ancestor != nullptr && &ancestor->graph() != &graph) ancestor = ancestor->graph().owner();
  return ancestor;
}

std::vector<Value*> operands(const Node& node) {
  std::vector<Value*> found;
  std::ranges::copy_if(node.inputs(), std::back_inserter(found), [](const Value* input) { return input != nullptr; });
  for (const Subgraph& inner : node.subgraphs()) {
    const auto add_captures = [&](const Node& user) {
      for (Value* input : user.inputs()) {
        if (input != nullptr && !inner.graph->encloses(input->graph())) found.push_back(input);
      }
    };
    walk_graphs(*inner.graph, [&](const Graph& graph) {
      for (const Node& user : graph) add_captures(user);
      add_captures(graph.exit());
    });
  }
  return found;
}

}  // namespace suture

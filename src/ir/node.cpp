#include <algorithm>
#include <stdexcept>

#include "ir/destruction_watch.hpp"
#include "ir/graph.hpp"
#include "ir/pinned.hpp"

namespace suture {
namespace {

void destroy(const Value* result) {
  DestructionWatch::tell(result);
  delete result;
}

}  // namespace

Graph& Value::graph() const { return producer_ != nullptr ? producer_->graph() : *graph_; }

bool Value::is_graph_output() const {
  return std::ranges::any_of(uses_, [](const Use& use) { return use.user->is_exit(); });
}

const Tensor* Value::constant() const {
  if (producer_ == nullptr) return is_input_ || is_pinned(*this) ? nullptr : initializer_.get();
  return producer_->is("Constant") ? producer_->attribute<Tensor>("value") : nullptr;
}

void Value::set_initializer(Tensor tensor) {
  if (producer_ != nullptr) throw std::logic_error("the result of a node cannot be an initializer");
  if (!initializer_) graph_->initializers_.push_back(this);
  if (!is_input_) type = tensor.type();
  initializer_ = std::make_unique<const Tensor>(std::move(tensor));
}

void Value::replace_uses_with(Value& replacement) {
  if (&replacement == this) return;
  while (!uses_.empty()) uses_.back().user->set_input(uses_.back().index, &replacement);
}

Node::~Node() {
  subgraphs_.clear();
  std::ranges::for_each(outputs_, destroy);
  DestructionWatch::tell(this);
}

void Node::set_input(std::size_t index, Value* value) {
  if (index >= inputs_.size()) {
    inputs_.resize(index + 1);
    use_positions_.resize(index + 1);
  }
  if (Value* old = inputs_[index]) {
    const Use moved = old->uses_.back();
    old->uses_[use_positions_[index]] = moved;
    moved.user->use_positions_[moved.index] = use_positions_[index];
    old->uses_.pop_back();
  }
  inputs_[index] = value;
  if (value != nullptr) {
    use_positions_[index] = static_cast<std::uint32_t>(value->uses_.size());
    value->uses_.push_back({this, index});
  }
}

void Node::set_inputs(std::vector<Value*> values) {
  for (std::size_t index = 0; index < inputs_.size(); ++index) set_input(index, nullptr);
  inputs_.resize(values.size());
  use_positions_.resize(values.size());
  for (std::size_t index = 0; index < values.size(); ++index) set_input(index, values[index]);
}

Value& Node::add_output() {
  Value& value = *outputs_.emplace_back(new Value);
  value.producer_ = this;
  value.index_ = static_cast<std::uint32_t>(outputs_.size() - 1);
  return value;
}

void Node::remove_output(std::size_t index) {
  if (!output(index).uses_.empty()) throw std::logic_error("removing an output that is in use");
  destroy(outputs_[index]);
  outputs_.erase(outputs_.begin() + static_cast<std::ptrdiff_t>(index));
  for (; index < outputs_.size(); ++index) outputs_[index]->index_ = static_cast<std::uint32_t>(index);
}

const AttributeValue* Node::attribute(std::string_view attribute_name) const {
  const auto own = std::ranges::find(attributes, attribute_name, &Attribute::name);
  if (own != attributes.end()) return &own->value;
  const Parameter* declared = signature_->attribute(attribute_name);
  return declared != nullptr && declared->default_value ? &*declared->default_value : nullptr;
}

void Node::set_attribute(std::string_view attribute_name, AttributeValue value) {
  const auto own = std::ranges::find(attributes, attribute_name, &Attribute::name);
  if (own != attributes.end()) {
    own->value = std::move(value);
  } else {
    attributes.push_back({std::string(attribute_name), std::move(value)});
  }
}

void Node::remove_attribute(std::string_view attribute_name) {
  std::erase_if(attributes, [&](const Attribute& own) { return own.name == attribute_name; });
}

Graph* Node::subgraph(std::string_view attribute_name) const {
  const auto found = std::ranges::find(subgraphs_, attribute_name, &Subgraph::name);
  return found == subgraphs_.end() ? nullptr : found->graph.get();
}

Graph& Node::add_subgraph(std::string attribute_name, std::unique_ptr<Graph> graph) {
  graph->owner_ = this;
  graph->parent_ = graph_;
  subgraphs_.push_back({std::move(attribute_name), std::move(graph)});
  return *subgraphs_.back().graph;
}

Node* Node::next() const { return next_ == nullptr || next_->is_exit() ? nullptr : next_; }

bool Node::is_exit() const { return this == graph_->exit_.get(); }

}  // namespace suture

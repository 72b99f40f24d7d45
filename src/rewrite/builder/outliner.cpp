#include "rewrite/builder/outliner.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "ir/bodies.hpp"
#include "ir/clone.hpp"
#include "ir/text.hpp"
#include "rewrite/builder/builder.hpp"

namespace suture {
namespace {

/// The body of a function. It has no names or types, and the order of its nodes follows from their links alone, so that
/// equal regions give equal bodies.
class Region {
 public:
  std::unique_ptr<Graph> body = std::make_unique<Graph>();
  std::vector<Value*> arguments;

  explicit Region(std::span<Node* const> nodes) : nodes_(nodes) {}

  void take_as_input(Value& value) {
    copies_.try_emplace(&value, &body->add_input("", {}));
    arguments.push_back(&value);
  }

  /// Recurses no deeper than the pattern does.
  Value& copy(Value& value) {
    if (copies_.contains(&value)) return *copies_.at(&value);
    const Tensor* constant = value.constant();
    if (constant != nullptr && constant->element_count() <= max_contents) {
      copies_[&value] = &body->add_initializer("", *constant);
    } else if (std::ranges::find(nodes_, value.producer()) != nodes_.end()) {
      copy(*value.producer());
    } else {
      take_as_input(value);
    }
    return *copies_.at(&value);
  }

 private:
  void copy(const Node& node) {
    const auto is_reference = [](const Attribute& each) {
      return std::holds_alternative<AttributeReference>(each.value);
    };
    if (!node.subgraphs().empty()) decline("a node that holds a subgraph cannot be outlined");
    if (std::ranges::any_of(node.attributes, is_reference))
      decline("a node that reads an attribute of its function cannot be outlined");
    std::vector<Value*> inputs;
    for (Value* input : node.inputs()) inputs.push_back(input != nullptr ? &copy(*input) : nullptr);
    Node& copied = body->append(node.signature(), std::move(inputs), node.outputs().size());
    copied.attributes = node.attributes;
    std::ranges::sort(copied.attributes, {}, &Attribute::name);
    for (const Value* output : node.outputs()) copies_.try_emplace(output, &copied.output(output->index()));
  }

  std::span<Node* const> nodes_;
  ValueMap copies_;
};

/// For bodies of the same text, which rounds numbers and leaves long constants out.
bool hold_the_same(const Graph& a, const Graph& b) {
  const auto are_alike = [](const Node& x, const Node& y) {
    return &x.signature() == &y.signature() && x.attributes == y.attributes;
  };
  const auto are_equal = [](const Value* x, const Value* y) { return *x->initializer() == *y->initializer(); };
  return std::ranges::equal(a, b, are_alike) && std::ranges::equal(a.initializers(), b.initializers(), are_equal);
}

const Graph* outermost(const Graph* graph) { return graph->parent() != nullptr ? outermost(graph->parent()) : graph; }

std::string name_of(const Function& function) { return open_signature(function.domain, function.name).name; }

std::set<std::string> custom_operators(const Model& model) {
  std::set<std::string> names;
  for (const Graph* body : bodies_of(model)) {
    walk(*body, [&](const Node& node) {
      if (node.signature().family == Signature::Family::open) names.insert(node.signature().name);
    });
  }
  return names;
}

}  // namespace

void Outliner::open() {
  is_open_ = true;
  taken_names_ = custom_operators(*model_);
  for (const Function& function : model_->functions)
    taken_names_.insert(names_of_bodies_[function.body.get()] = name_of(function));
}

Vals Outliner::outline(std::string_view name, const Vals& named, std::span<Node* const> matched,
                       std::size_t root_count) {
  is_wanted_ = true;
  if (!is_open_) return {};
  const auto within = names_of_bodies_.find(outermost(&matched.front()->graph()));
  if (within != names_of_bodies_.end() &&
      (within->second == name || within->second.starts_with(fmt::format("{}_", name)))) {
    decline(fmt::format("it is in the function {} already", within->second));
  }

  Region region(matched);
  for (const Val argument : named) {
    // What an older opset has as an attribute is no value of the graph.
    if (argument.is_tensor() && argument.term()->value != nullptr) region.take_as_input(argument.value());
  }
  std::vector<std::optional<std::size_t>> positions;
  for (const Node* root : matched.first(root_count)) {
    for (Value* output : root->outputs()) {
      const bool is_needed = output->index() == 0 || !output->uses().empty();
      positions.push_back(is_needed ? std::optional(region.body->outputs().size()) : std::nullopt);
      if (is_needed) region.body->add_output(region.copy(*output));
    }
  }

  const Function& function = function_for(open_signature(name), std::move(region.body));
  const Node& call = Builder::current().insert(open_signature(function.domain, function.name),
                                               std::move(region.arguments), function.body->outputs().size());
  Vals results;
  for (const auto position : positions) results.push_back(position ? Val::of(&call.output(*position)) : Val());
  return results;
}

const Function& Outliner::function_for(const Signature& wanted, std::unique_ptr<Graph> body) {
  Model alone{.graph = std::move(body)};
  std::string text = wanted.name + to_text(alone);
  for (auto [known, end] = by_text_.equal_range(text); known != end; ++known) {
    if (hold_the_same(*functions_[known->second].body, *alone.graph)) return functions_[known->second];
  }
  std::string suffix;
  while (!taken_names_.insert(wanted.name + suffix).second)
    suffix = fmt::format("_{}", ++last_suffixes_.try_emplace(wanted.name, 1).first->second);
  by_text_.emplace(std::move(text), functions_.size());
  return functions_.emplace_back(Function{.domain = wanted.domain,
                                          .name = wanted.op_type + suffix,
                                          .opsets = model_->opsets,
                                          .body = std::move(alone.graph)});
}

void Outliner::finish() {
  std::set<std::string> called = custom_operators(*model_);
  // A function can call only those that were made before it.
  for (auto function = functions_.rbegin(); function != functions_.rend(); ++function) {
    if (!called.contains(name_of(*function))) continue;
    for (const Node& node : *function->body) called.insert(node.signature().name);
  }
  for (Function& function : std::exchange(functions_, {})) {
    if (called.contains(name_of(function))) model_->functions.push_back(std::move(function));
  }
}

}  // namespace suture

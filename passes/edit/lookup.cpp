#include "passes/edit/lookup.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <range/v3/range/conversion.hpp>
#include <range/v3/view/filter.hpp>
#include <range/v3/view/indices.hpp>
#include <range/v3/view/transform.hpp>

#include "diagnostics/faults.hpp"
#include "ir/bodies.hpp"
#include "support/fail.hpp"
#include "support/spelling.hpp"

namespace suture::editing {
namespace {

std::vector<Value*> values_of(const Graph& graph) {
  std::vector<Value*> values = graph.inputs();
  std::ranges::remove_copy_if(graph.initializers(), std::back_inserter(values), &Value::is_graph_input);
  for (const Node& node : graph) std::ranges::copy(node.outputs(), std::back_inserter(values));
  return values;
}

std::vector<Value*> values_of(const Model& model) {
  std::vector<Value*> values;
  for (Graph* body : bodies_of(model))
    walk_graphs(*body, [&](const Graph& graph) { std::ranges::copy(values_of(graph), std::back_inserter(values)); });
  return values;
}

template <class Named>
std::vector<std::string> names_of(const std::vector<Named*>& items) {
  return items | ranges::views::filter([](const Named* item) { return !item->name.empty(); }) |
         ranges::views::transform(&Named::name) | ranges::to_vector;
}

/// The one that has the name, or null.
template <class Named>
Named* only(std::vector<Named*> items, std::string_view name, std::string_view what) {
  std::erase_if(items, [&](const Named* item) { return name.empty() || item->name != name; });
  if (items.size() > 1)
    fail(Status::usage, "{} {}s are called `{}`, so the name does not tell which is meant", items.size(), what, name);
  return items.empty() ? nullptr : items.front();
}

std::size_t position_among(const std::vector<std::string>& names, std::string_view name, std::string_view what) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) reject_unknown(what, name, names);
  return found - names.begin();
}

}  // namespace

void reject_unknown(std::string_view what, std::string_view name, const std::vector<std::string>& known) {
  constexpr std::size_t max_shown = 5;
  const std::vector<std::string> nearest = nearest_names(name, known, max_shown);
  if (nearest.empty()) fail(Status::usage, "there is no {} `{}`, nor any other", what, name);
  fail(Status::usage, "there is no {} `{}`. {}: `{}`", what, name,
       known.size() > max_shown ? "The nearest" : "There is", fmt::join(nearest, "`, `"));
}

Value* value_named(const Graph& graph, std::string_view name) {
  if (name.empty()) return nullptr;
  for (std::size_t index = 0; index < graph.outputs().size(); ++index) {
    if (graph.output_slot(index).name == name) return graph.outputs()[index];
  }
  const std::vector<Value*> values = values_of(graph);
  const auto found = std::ranges::find(values, name, &Value::name);
  return found == values.end() ? nullptr : *found;
}

std::vector<std::string> value_names(const Graph& graph) {
  std::vector<std::string> names = names_of(values_of(graph));
  std::ranges::copy(output_names(graph), std::back_inserter(names));
  return names;
}

std::vector<std::string> input_names(const Graph& graph) {
  return graph.inputs() | ranges::views::transform(&Value::name) | ranges::to_vector;
}

std::vector<std::string> output_names(const Graph& graph) {
  return ranges::views::indices(graph.outputs().size()) |
         ranges::views::transform([&](std::size_t index) { return graph.output_slot(index).name; }) | ranges::to_vector;
}

Value& find_value(const Model& model, std::string_view name) {
  if (Value* value = value_named(*model.graph, name)) return *value;
  for (const Value* value : values_of(model)) {
    if (name.empty() || value->name != name) continue;
    fail(Status::usage, "`{}` exists only inside {}. Name a value of the main graph.", name,
         value->graph().owner() != nullptr ? place_of(value->graph()) : "a function");
  }
  for (const Node& node : *model.graph) {
    if (name.empty() || node.name != name) continue;
    fail(Status::usage, "`{}` is a node, not a value. It gives `{}`.", name,
         fmt::join(names_of(std::vector(node.outputs().begin(), node.outputs().end())), "`, `"));
  }
  reject_unknown("value", name, value_names(*model.graph));
}

std::size_t find_input(const Graph& graph, std::string_view name) {
  return position_among(input_names(graph), name, "input");
}

std::size_t find_output(const Graph& graph, std::string_view name) {
  return position_among(output_names(graph), name, "output");
}

Node& find_node(const Model& model, std::string_view name) {
  std::vector<Node*> nodes;
  for (const Graph* body : bodies_of(model)) walk(*body, [&](Node& node) { nodes.push_back(&node); });
  if (Node* node = only(nodes, name, "node")) return *node;
  std::vector<Value*> results = values_of(model);
  std::erase_if(results, [](const Value* value) { return value->producer() == nullptr; });
  const Value* result = value_named(*model.graph, name);
  if (result == nullptr || result->producer() == nullptr) result = only(results, name, "value");
  if (result != nullptr) return *result->producer();
  std::vector<std::string> known = names_of(nodes);
  std::ranges::copy(names_of(results), std::back_inserter(known));
  reject_unknown("node", name, known);
}

Value& find_weight(const Model& model, std::string_view name) {
  std::vector<Value*> weights = values_of(model);
  std::erase_if(weights, [](const Value* value) { return !value->initializer() && !value->constant(); });
  if (Value* weight = only(weights, name, "weight")) return *weight;
  reject_unknown("weight", name, names_of(weights));
}

}  // namespace suture::editing

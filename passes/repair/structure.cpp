#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "ir/bodies.hpp"
#include "ir/dead_code.hpp"
#include "ir/placeholder.hpp"
#include "passes/repair/repair.hpp"

namespace suture {
namespace {

/// The writer names every graph and makes the names of nodes unique, so these only need reporting.
void report_names(const Graph& graph, FaultLog& log) {
  if (graph.name.empty()) log.repair(fault::unnamed_graph, place_of(graph), "it has no name");
  std::unordered_set<std::string_view> seen(graph.node_count());
  for (const Node& node : graph) {
    if (node.name.empty() || seen.insert(node.name).second) continue;
    log.repair(fault::duplicate_node_name, place_of(node), "an earlier node has the same name");
  }
}

void remove_dead_placeholders(const Model& model, Graph& graph, FaultLog& log) {
  std::vector<const Node*> placeholders;
  walk(graph, [&](const Node& node) {
    if (is_placeholder(model, node)) placeholders.push_back(&node);
  });
  if (placeholders.empty()) return;
  remove_dead_code(graph);
  for (const Node* node : placeholders) {
    if (!node->is_erased() || node->is("prim::Constant") || node->is("prim::ListConstruct")) continue;
    log.repair(fault::dead_unknown_node, place_of(*node),
               fmt::format("{} is no standard operator, and nothing reads its result", node->signature().name));
  }
}

/// Some exporters list every weight as an input. If only some initializers are listed, those are inputs with a default.
bool lists_every_weight(const Graph& graph) {
  const auto is_weight = [](const Value* each) { return each->initializer()->element_count() > 1; };
  const auto is_listed = [&](const Value* each) { return is_weight(each) && each->is_graph_input(); };
  // Later tools add integer constants, such as shapes, without listing them.
  const auto is_left_out = [&](const Value* each) {
    return is_weight(each) && !each->is_graph_input() && is_floating(each->type.dtype);
  };
  return std::ranges::any_of(graph.initializers(), is_listed) &&
         std::ranges::none_of(graph.initializers(), is_left_out);
}

void make_weights_constant(Graph& graph, FaultLog& log) {
  if (!lists_every_weight(graph)) return;
  for (std::size_t index = graph.inputs().size(); index-- > 0;) {
    const Value& input = *graph.inputs()[index];
    if (input.initializer() == nullptr) continue;
    if (!log.repair(fault::initializer_as_input, "input " + input.name, "it is a weight, which no runtime can fold")) {
      continue;
    }
    graph.remove_input(index);
    log.report().note("The weights are no longer inputs. To keep feeding them, pass --skip initializer_as_input.");
  }
}

}  // namespace

void repair_structure(Model& model, FaultLog& log) {
  for (Graph* body : bodies_of(model)) {
    walk_graphs(*body, [&](const Graph& graph) { report_names(graph, log); });
    remove_dead_placeholders(model, *body, log);
  }
  make_weights_constant(*model.graph, log);
}

}  // namespace suture

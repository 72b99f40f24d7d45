#include "pipeline/record.hpp"

#include <ranges>

#include "ir/bodies.hpp"
#include "ir/excerpt.hpp"
#include "ir/placeholder.hpp"
#include "pipeline/files.hpp"

namespace suture {

Overview overview_of(const Model& model, const std::string& path) {
  Report interface;
  describe_interface(model, interface);
  Overview overview{path, std::move(interface.inputs), std::move(interface.outputs)};
  if (model.opsets.contains("")) overview.opset = model.opsets.at("");
  for (Graph* body : bodies_of(model)) {
    walk_graphs(*body, [&](const Graph& graph) {
      for (const Value* weight : graph.initializers()) overview.weight_bytes += weight->initializer()->byte_count();
      for (const Node& node : graph) {
        if (is_literal(node)) continue;
        ++overview.nodes;
        ++overview.operators[node.signature().name];
        if (is_placeholder(model, node)) overview.placeholders.insert(node.signature().name);
      }
    });
  }
  return overview;
}

Record* Record::current() {
  for (Observer* observer : Observer::all() | std::views::reverse) {
    if (auto* record = dynamic_cast<Record*>(observer)) return record;
  }
  return nullptr;
}

void Record::end(const Stage& stage) {
  if (stage.report() == nullptr) return;
  report = *stage.report();
  for (const auto& [name, count] : report.changes) stage_of_change.try_emplace(name, stage.name());
}

}  // namespace suture

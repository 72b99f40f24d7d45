#include "inspect/report/record.hpp"

#include "commands/stages.hpp"
#include "ir/bodies.hpp"
#include "ir/excerpt.hpp"
#include "ir/placeholder.hpp"

namespace suture {
namespace {

thread_local Record* current_record = nullptr;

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

}  // namespace

Record::Record(std::string command_name)
    : command(std::move(command_name)), outer_(std::exchange(current_record, this)) {}

Record::~Record() { current_record = outer_; }

Record* Record::current() { return current_record; }

void Record::update(const Report& so_far, std::string_view stage) {
  report = so_far;
  for (const auto& [name, count] : report.changes) stage_of_change.try_emplace(name, stage);
}

void Record::end(const Stage& stage) {
  if (stage.report() != nullptr) update(*stage.report(), stage.name());
}

void record_source(const Model& model, const std::string& path) {
  if (current_record != nullptr) current_record->source = overview_of(model, path);
}

void record_result(const Model& model, const std::string& path) {
  if (current_record != nullptr) current_record->result = overview_of(model, path);
}

void record_verification(const Verification& result) {
  if (current_record != nullptr) current_record->verification = result;
}

}  // namespace suture

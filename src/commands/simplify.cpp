#include "suture/simplify.hpp"

#include <fmt/format.h>

#include <filesystem>

#include "analysis/shapes/infer.hpp"
#include "commands/in_memory.hpp"
#include "commands/stages.hpp"
#include "passes/lower/placeholder_types.hpp"
#include "passes/simplify/simplify.hpp"
#include "pipeline/stage.hpp"
#include "verify/verify.hpp"

namespace suture {
namespace {

std::size_t node_count(const Model& model) {
  std::size_t nodes = 0;
  const auto count = [&](const Node&) { ++nodes; };
  walk(*model.graph, count);
  for (const Function& function : model.functions) walk(*function.body, count);
  return nodes;
}

std::uint64_t size_on_disk(const std::string& path) {
  std::error_code absent;
  const std::uintmax_t bytes = std::filesystem::file_size(path, absent);
  return absent ? 0 : bytes;
}

void infer_before_simplifying(Model& model, const RuleSet& rules, Report& report) {
  const Stage stage("infer", report);
  const auto contradictions =
      infer_model(model, {.unknown_operator = [&](Node& node) { return infer_by_lowering(node, rules); }});
  if (contradictions.empty()) return;
  const auto& [node, message] = contradictions.front();
  report.note(fmt::format("A {} cannot run, and `suture check` tells more: {}", node->signature().name, message));
}

}  // namespace

void simplify(Model& model, const RuleSet& rules, const WriteOptions& options, SimplifyReport& report) {
  report.before.nodes = node_count(model);
  infer_before_simplifying(model, rules, report);
  simplify(model, options.skip, report);
  report.after.nodes = node_count(model);
}

SimplifyReport simplify(const std::string& source, const std::string& destination, const WriteOptions& options) {
  const RuleSet rules = load_rules(options);
  SimplifyReport report;
  require_onnx(source);
  Model model = read_model(source, FileKind::onnx, report);
  for (const auto& file : model.sources) report.before.bytes += file->size();
  simplify(model, rules, options, report);
  verify_if_asked(model, source, options, report);
  save(model, destination, report);
  report.after.bytes = size_on_disk(destination) + (model.has_external_data ? size_on_disk(destination + ".data") : 0);
  return report;
}

}  // namespace suture

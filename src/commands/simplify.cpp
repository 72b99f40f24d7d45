#include "suture/simplify.hpp"

#include <filesystem>

#include "commands/command.hpp"
#include "ir/bodies.hpp"
#include "pipeline/files.hpp"

namespace suture {

Command simplify_command(const WriteOptions& options, const RuleSet& rules) {
  Command command(options, Settings::Goal::preserve, rules);
  command.passes = {"read", "infer", "simplify", "validate", "verify", "write"};
  return command;
}

SimplifyReport simplify(const std::string& source, const std::string& destination, const WriteOptions& options) {
  Command command = simplify_command(options);
  require_onnx(source);
  SimplifyReport report;
  const Model model = command.run(source, destination, report);
  report.after.nodes = count_nodes(model);
  report.before.nodes = command.nodes_before_simplify.value_or(report.after.nodes);
  for (const auto& file : model.sources) report.before.bytes += file->size();
  report.after.bytes = std::filesystem::file_size(destination);
  if (std::error_code absent; model.has_external_data && std::filesystem::exists(destination + ".data", absent))
    report.after.bytes += std::filesystem::file_size(destination + ".data");
  return report;
}

}  // namespace suture

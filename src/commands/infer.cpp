#include "suture/infer.hpp"

#include "commands/command.hpp"
#include "pipeline/files.hpp"

namespace suture {

Command infer_command(const ShapeOptions& options, const RuleSet& rules) {
  Command command(options, Settings::Goal::preserve, rules);
  command.settings.inputs = options.inputs;
  // Only other input sizes can make a node invalid.
  command.passes = {"read", "annotate", {"validate", !options.inputs.empty()}, "verify", "write"};
  return command;
}

Report infer(const std::string& source, const std::string& destination, const ShapeOptions& options) {
  Command command = infer_command(options);
  require_onnx(source);
  Report report;
  command.run_on_file(source, destination, report);
  return report;
}

}  // namespace suture

#include "suture/fix.hpp"

#include "commands/command.hpp"
#include "formats/onnx/ir_version.hpp"
#include "passes/legalize/legalize.hpp"
#include "pipeline/files.hpp"
#include "support/fail.hpp"

namespace suture {

Command fix_command(const FixOptions& options, const RuleSet& rules) {
  if (options.opset != 0) require_opset(options.opset);
  if (const int version = options.ir_version;
      version != 0 && (version < oldest_ir_version || version > newest_ir_version))
    fail(Status::usage, "--ir-version {}: choose one from {} to {}", version, oldest_ir_version, newest_ir_version);
  Command command(options, Settings::Goal::standardize, rules);
  command.settings.reading = options;
  command.settings.opset = options.opset;
  command.settings.ir_version = options.ir_version;
  command.passes = {"read",
                    "repair",
                    "lower",
                    "repair_lowered",
                    "inline",
                    "legalize",
                    {"simplify", options.simplify},
                    {"fuse", options.simplify},
                    "rewrite",
                    "retarget",
                    "declare_outputs",
                    "validate",
                    "ir_version",
                    "verify",
                    "write"};
  return command;
}

Report fix(const std::string& source, const std::string& destination, const FixOptions& options) {
  Command command = fix_command(options);
  require_onnx(source);
  Report report;
  command.run_on_file(source, destination, report);
  return report;
}

}  // namespace suture

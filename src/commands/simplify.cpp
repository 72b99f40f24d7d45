#include "suture/simplify.hpp"

#include "commands/command.hpp"
#include "pipeline/files.hpp"

namespace suture {

Command simplify_command(const WriteOptions& options, const RuleSet& rules) {
  Command command(options, Settings::Goal::preserve, rules);
  const bool has_target = command.target->is_named;
  command.passes = {"read",
                    "infer",
                    {"lower", has_target},
                    {"legalize", has_target},
                    "simplify",
                    "fuse",
                    "retarget",
                    "validate",
                    "ir_version",
                    "verify",
                    "write"};
  return command;
}

SimplifyReport simplify(const std::string& source, const std::string& destination, const WriteOptions& options) {
  Command command = simplify_command(options);
  require_onnx(source);
  SimplifyReport report;
  command.simplify_report = &report;
  command.run_on_file(source, destination, report);
  return report;
}

}  // namespace suture

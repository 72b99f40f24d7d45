#include "suture/check.hpp"

#include "commands/command.hpp"
#include "pipeline/files.hpp"

namespace suture {

/// It repairs as `fix` would, to find the faults that others hide, and writes nothing.
Command check_command(const ReadOptions& options, const std::string& target) {
  Command command({.target = target}, Settings::Goal::check, {});
  command.settings.reading = options;
  command.passes = {"read", "repair", "lower", "repair_lowered", "legalize", "retarget", "declare_outputs", "validate"};
  return command;
}

Report check(const std::string& source, const ReadOptions& options, const std::string& target) {
  Command command = check_command(options, target);
  require_onnx(source);
  Report report;
  command.run_on_file(source, std::nullopt, report);
  return report;
}

}  // namespace suture

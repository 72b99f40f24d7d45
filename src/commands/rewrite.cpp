#include "suture/rewrite.hpp"

#include "commands/command.hpp"
#include "commands/rewrite_torchscript.hpp"
#include "formats/read.hpp"
#include "passes/legalize/legalize.hpp"
#include "support/fail.hpp"

namespace suture {

Command rewrite_command(const RewriteOptions& options, RewriteReport& report, const RuleSet& rules) {
  if (options.opset != 0) require_opset(options.opset);
  Command command(options, Settings::Goal::preserve, rules);
  command.settings.opset = options.opset;
  command.settings.dry_run = options.dry_run;
  command.rewrite_report = &report;
  const bool has_target = command.target->is_named;
  command.passes = {"read",
                    "rewrite",
                    {"lower", has_target},
                    {"legalize", has_target},
                    {"simplify", options.simplify},
                    "retarget",
                    "validate",
                    "ir_version",
                    "verify",
                    {"write", !options.dry_run}};
  return command;
}

RewriteReport rewrite(const std::string& source, const std::string& destination, const RewriteOptions& options) {
  RewriteReport report;
  Command command = rewrite_command(options, report);
  switch (identify(source)) {
    case FileKind::onnx: command.run_on_file(source, destination, report); break;
    case FileKind::torchscript:
      if (command.target->is_named)
        fail(Status::usage, "--target is for ONNX results. Use `suture export --rules` to get one from {}.", source);
      if (options.simplify) fail(Status::usage, "--simplify is for ONNX files, and {} is TorchScript.", source);
      script::rewrite(source, destination, command.settings, report);
      break;
    case FileKind::exported_program:
      fail(Status::usage, "{} is a torch.export file, which suture does not write. Use `suture export --rules` for it.",
           source);
  }
  return report;
}

}  // namespace suture

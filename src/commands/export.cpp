#include "suture/export.hpp"

#include "commands/command.hpp"
#include "passes/legalize/legalize.hpp"
#include "pipeline/files.hpp"
#include "support/fail.hpp"

namespace suture {

Command export_command(const ExportOptions& options, const RuleSet& rules) {
  if (options.opset != 0) require_opset(options.opset);
  if (!options.lower && !options.target.empty())
    fail(Status::usage, "--target does not go with --no-lower. Name it when `suture fix` finishes the file.");
  const bool widens = !options.dtype.empty();
  if (widens && (parse_dtype(options.dtype) != DType::float32 || !options.lower)) {
    fail(Status::usage,
         "--dtype {}: it takes float32, to widen a float16 or bfloat16 model, and does not go with --no-lower",
         options.dtype);
  }
  Command command(options, Settings::Goal::standardize, rules);
  command.settings.inputs = options.inputs;
  command.settings.output_names = options.output_names;
  command.settings.opset = options.opset != 0 ? options.opset : opset_for(*command.target, default_opset);
  command.settings.widens_floats = widens;
  command.passes = {"read",
                    "bind_inputs",
                    "lower",
                    "name_outputs",
                    {"widen", widens},
                    "legalize",
                    {"simplify", options.simplify},
                    {"fuse", options.simplify},
                    "rewrite",
                    "retarget",
                    "validate",
                    "ir_version",
                    "verify",
                    "write"};
  if (!options.lower) command.passes = {"read", "bind_inputs", "name_outputs", "verify", "write"};
  return command;
}

Report export_model(const std::string& source, const std::string& destination, const ExportOptions& options) {
  Command command = export_command(options);
  require_pytorch(source);
  Report report;
  command.run_on_file(source, destination, report);
  return report;
}

}  // namespace suture

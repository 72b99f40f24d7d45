#include "suture/edit.hpp"

#include <algorithm>

#include "commands/command.hpp"
#include "pipeline/files.hpp"
#include "support/fail.hpp"

namespace suture {

Command edit_command(const std::vector<Edit>& edits, const WriteOptions& options) {
  Command command(options, Settings::Goal::preserve, {});
  command.settings.edits = edits;
  // Runtimes round in their own ways in integer kernels, so no two runs of a quantized model need agree closely.
  const auto quantizes = [](const Edit& edit) { return std::holds_alternative<edits::Quantize>(edit); };
  command.settings.verification.lossy |= std::ranges::any_of(edits, quantizes);
  const bool has_target = command.target->is_named;
  command.passes = {
      "read",      "edit",     {"lower", has_target}, {"legalize", has_target},
      "retarget",  "validate", "ir_version",          {"verify", has_target || !options.verification.runner.empty()},
      "trial_run", "write"};
  return command;
}

Report edit(const std::string& source, const std::string& destination, const std::vector<Edit>& edits,
            const WriteOptions& options) {
  if (edits.empty()) fail(Status::usage, "name at least one edit. `suture edit --help` lists them.");
  Command command = edit_command(edits, options);
  require_onnx(source);
  Report report;
  command.run_on_file(source, destination, report);
  return report;
}

}  // namespace suture

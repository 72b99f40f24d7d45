#include "suture/fix.hpp"

#include <algorithm>

#include "cli/output.hpp"
#include "cli/subcommands.hpp"
#include "support/fail.hpp"

namespace suture::cli {
namespace {

/// `--data` names both the inputs to verify with and the model's weights.
void set_weights_apart(FixOptions& options) {
  std::vector<std::string>& paths = options.verification.data;
  const auto weights =
      std::ranges::stable_partition(paths, [](const std::string& path) { return path.ends_with(".npz"); });
  if (weights.size() > 1) fail(Status::usage, "--data: name one file of weights, or the folder of several");
  if (weights.empty()) return;
  options.data_path = paths.back();
  paths.pop_back();
}

}  // namespace

void add_fix(Program& program) {
  static FileArguments files;
  static FixOptions options;
  Subcommand command = program.add("fix", "Repair an ONNX file, lower its placeholders and infer its shapes",
                                   R"(  suture fix broken.onnx -o model.onnx
  suture fix custom.onnx -o model.onnx --rules mine.rules --opset 17)");
  files.add_to(command, "The ONNX file");
  command.option("--opset", options.opset, "From 11 to 27; the file's own unless given", "N")
      .option("--ir-version", options.ir_version, "From 3 to 13, for a runtime that refuses the file's own", "N")
      .option("--simplify", options.simplify, "End with `simplify`")
      .option("--keep-placeholders", options.keep_placeholders, "Write the model even if placeholders remain");
  add_assume_opset(command, options.assumed_opset);
  add_rule_options(command, options);
  add_target_option(command, options.target);
  command.option("--explain", options.explain, "Say why an attention or a normalization did not fuse");
  add_write_options(command, options, ". Or the external weights, a file or a folder, if they are elsewhere");
  command.runs([] {
    set_weights_apart(options);
    return files.print(fix(files.source, files.destination, options));
  });
}

}  // namespace suture::cli

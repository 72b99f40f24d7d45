#include "suture/simplify.hpp"

#include <fmt/format.h>

#include "cli/output.hpp"
#include "cli/subcommands.hpp"

namespace suture::cli {

void add_simplify(Program& program) {
  static FileArguments files;
  static WriteOptions options;
  Subcommand command = program.add("simplify", "Make an ONNX file smaller without changing its results",
                                   R"(  suture simplify model.onnx -o simple.onnx
  suture simplify model.onnx -o simple.onnx --skip gelu --skip layer_norm)");
  files.add_to(command, "The ONNX file");
  command.option("--rules", options.rule_files, "Rules that tell the types of custom operators; may be repeated",
                 "FILE");
  add_target_option(command, options.target);
  command.option("--explain", options.explain, "Say why an attention or a normalization did not fuse");
  add_write_options(command, options);
  command.runs([] {
    const SimplifyReport report = simplify(files.source, files.destination, options);
    const Status status = files.print(report);
    if (!files.quiet) {
      print_result(fmt::format("  nodes: {} -> {}\n  bytes: {} -> {}\n", report.before.nodes, report.after.nodes,
                               report.before.bytes, report.after.bytes));
    }
    return status;
  });
}

}  // namespace suture::cli

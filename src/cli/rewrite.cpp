#include "suture/rewrite.hpp"

#include <fmt/format.h>

#include "cli/output.hpp"
#include "cli/subcommands.hpp"

namespace suture::cli {
namespace {

void print_findings(const RewriteReport& report) {
  for (const RuleMatch& match : report.matches)
    print_result(fmt::format("{} matches at {}\n", match.rule, match.place));
  for (const RuleMiss& miss : report.misses) {
    print_result(fmt::format("{} ({}) did not fire\n", miss.rule, miss.source));
    if (!miss.place.empty()) print_result(fmt::format("  nearest  {}\n", miss.place));
    print_result(fmt::format("  reason   {}\n", miss.reason));
  }
}

}  // namespace

void add_rewrite(Program& program) {
  static FileArguments files;
  static RewriteOptions options;
  Subcommand command = program.add("rewrite", "Apply your own rules to an ONNX or TorchScript file",
                                   R"(  echo 'Mul(x, Sigmoid(x)) => com.example::Swish(x);' > swish.rules
  suture rewrite model.onnx --rules swish.rules --dry-run --explain
  suture rewrite model.onnx -o fused.onnx --rules swish.rules
  echo 'aten::lift_fresh(x) => x;' > plain.rules
  suture rewrite model.pt -o plain.pt --rules plain.rules --verify)");
  files.add_to(command, "The ONNX or TorchScript file", false);
  add_rule_options(command, options);
  add_target_option(command, options.target);
  add_write_options(command, options);
  command.option("--opset", options.opset, "From 11 to 27; the file's own unless given", "N");
  command.option("--simplify", options.simplify, "End with `simplify`, which computes what the rules make of weights");
  command.option("--dry-run", options.dry_run, "List where the rules apply, and write nothing");
  command.option("--explain", options.explain,
                 "For each rule that does not fire, show its nearest miss and the reason");
  command.runs([] {
    if (options.rule_files.empty()) throw Error(Status::usage, "name a file of rules with --rules");
    if (files.destination.empty() && !options.dry_run)
      throw Error(Status::usage, "name the file to write with -o, or use --dry-run");
    const RewriteReport report = rewrite(files.source, files.destination, options);
    if (!files.quiet) print_findings(report);
    return files.print(report);
  });
}

}  // namespace suture::cli

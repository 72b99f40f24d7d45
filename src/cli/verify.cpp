#include "suture/verify.hpp"

#include "cli/output.hpp"
#include "cli/subcommands.hpp"

namespace suture::cli {

void add_verify(Program& program) {
  static std::string original;
  static std::string converted;
  static VerifyOptions options;
  static bool quiet = false;
  Subcommand command =
      program.add("verify", "Run a model and its conversion on the same inputs, and compare the results",
                  R"(  suture verify model.pt2 model.onnx
  suture verify broken.onnx fixed.onnx --data inputs.npz --rtol 1e-3)");
  command.required("A", original, "The original: .pt, .pt2, or ONNX with or without placeholders")
      .required("B", converted, "The ONNX file made from it")
      .option("--lossy", options.lossy, "Measure how close the outputs are, as for a quantized model")
      .option("-q,--quiet", quiet, "Print nothing if they agree")
      .reportable();
  add_target_option(command, options.target);
  add_verify_options(command, options);
  command.runs([] {
    const Verification result = verify(original, converted, options);
    const bool is_same = result.outcome == Verification::Outcome::same;
    if (is_same && quiet) return Status::ok;
    for (const std::string& gap : result.gaps) print_note(gap);
    const std::size_t verdict = result.summary.find(':');
    print_result(result.summary.substr(0, verdict), is_same ? Colour::green : Colour::red);
    print_result(result.summary.substr(verdict) + "\n");
    return is_same ? Status::ok : Status::model;
  });
}

}  // namespace suture::cli

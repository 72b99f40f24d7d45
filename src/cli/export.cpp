#include "suture/export.hpp"

#include "cli/output.hpp"
#include "cli/subcommands.hpp"

namespace suture::cli {

void add_export(Program& program) {
  static FileArguments files;
  static ExportOptions options;
  Subcommand command = program.add("export", "Convert a TorchScript .pt or torch.export .pt2 file to ONNX",
                                   R"(  suture export model.pt2 -o model.onnx
  suture export model.pt -o model.onnx --input 'x:float32[batch,3,224,224]' --output logits
  suture export model.pt2 -o model.onnx --opset 14 --rules mine.rules)");
  files.add_to(command, "The .pt or .pt2 file");
  command.option("--input", options.inputs, "NAME[:DTYPE[DIMS]]; one for each input, in order", "SPEC")
      .option("--output", options.output_names, "A name for the next output", "NAME")
      .option("--opset", options.opset, "From 11 to 27; 20, or the target's, unless given", "N")
      .option("--dtype", options.dtype, "float32 widens a float16 or bfloat16 model", "DTYPE")
      .negation("--no-lower", options.lower, "Save the placeholder form, which `fix` finishes")
      .negation("--no-simplify", options.simplify, "Leave out `simplify`")
      .option("--keep-placeholders", options.keep_placeholders, "Write the model even if placeholders remain");
  add_rule_options(command, options);
  add_target_option(command, options.target);
  command.option("--explain", options.explain, "Say why an attention or a normalization did not fuse");
  add_write_options(command, options);
  command.runs([] { return files.print(export_model(files.source, files.destination, options)); });
}

}  // namespace suture::cli

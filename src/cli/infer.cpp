#include "suture/infer.hpp"

#include "cli/output.hpp"
#include "cli/subcommands.hpp"

namespace suture::cli {

void add_infer(Program& program) {
  static FileArguments files;
  static ShapeOptions options;
  Subcommand command = program.add("infer", "Give every value of an ONNX file a dtype and a symbolic shape",
                                   R"(  suture infer model.onnx -o typed.onnx
  suture infer model.onnx -o typed.onnx --input 'x:float32[1,3,height,width]')");
  files.add_to(command, "The ONNX file");
  command.option("--input", options.inputs, "Other sizes for an input, as NAME:DTYPE[DIMS]; may be repeated", "SPEC")
      .option("--rules", options.rule_files, "Rules that tell the types of custom operators; may be repeated", "FILE");
  add_write_options(command, options);
  command.runs([] { return files.print(infer(files.source, files.destination, options)); });
}

}  // namespace suture::cli

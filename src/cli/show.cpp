#include "suture/show.hpp"

#include "cli/output.hpp"
#include "cli/subcommands.hpp"

namespace suture::cli {

void add_show(Program& program) {
  static std::string path;
  static bool as_graph = false;
  program
      .add("show", "Print a model's inputs, outputs, operators and placeholders",
           "  suture show model.onnx\n  suture show model.pt2 --graph")
      .required("IN", path, "The .onnx, .pt or .pt2 file")
      .option("--graph", as_graph, "Print the graph as text")
      .runs([] {
        print_result(as_graph ? graph_text_of(path) : summary_of(path));
        return Status::ok;
      });

  static std::string name;
  program
      .add("ops", "List the operators that are lowered, and from which opset",
           "  suture ops\n  suture ops grid_sampler")
      .option("NAME", name, "Only those whose name holds this, with their arguments")
      .runs([] {
        print_result(supported_operators(name));
        return Status::ok;
      });
}

}  // namespace suture::cli

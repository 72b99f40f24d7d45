#include "suture/draw.hpp"

#include "cli/output.hpp"
#include "cli/subcommands.hpp"

namespace suture::cli {

void add_draw(Program& program) {
  static std::string source;
  static std::string destination;
  static DrawOptions options;
  program
      .add("draw", "Draw a small graph, or the surroundings of a node, as SVG or DOT",
           R"(  suture draw model.onnx -o model.svg
  suture draw model.onnx --around /encoder/layer.0/Softmax --depth 2 -o softmax.svg
  suture draw model.pt2 | dot -Tpng > model.png)")
      .required("IN", source, "The .onnx, .pt or .pt2 file")
      .option("-o", destination, "The .svg or .dot file to write; without it, DOT is printed", "FILE")
      .option("--around", options.around, "Draw only the surroundings of this node or value", "NAME")
      .option("--depth", options.depth, "How many nodes far they reach; 3 unless given", "N")
      .runs([] {
        destination.empty() ? print_result(draw_dot(source, options)) : draw(source, destination, options);
        return Status::ok;
      });
}

}  // namespace suture::cli

#include "pipeline/files.hpp"

#include "analysis/shapes/infer.hpp"
#include "formats/placeholders/outputs.hpp"
#include "pipeline/stage.hpp"
#include "support/fail.hpp"
#include "torchscript/client.hpp"

namespace suture {

Model read_model(const std::string& path, FileKind kind, Report& report) {
  if (kind == FileKind::onnx) return read_onnx(path, report);
  return kind == FileKind::torchscript ? load_torchscript(path, report) : read_exported_program(path, report);
}

Model read_typed(const std::string& path) {
  const Stage stage("read");
  Report ignored;
  const FileKind kind = identify(path);
  Model model = read_model(path, kind, ignored);
  if (kind == FileKind::onnx) {
    infer_model(model);
  } else {
    flatten_outputs(*model.graph);
  }
  return model;
}

void require_onnx(const std::string& path) {
  if (identify(path) != FileKind::onnx)
    fail(Status::usage, "{} is a PyTorch file, not ONNX. Use `suture export` for it.", path);
}

void require_pytorch(const std::string& path) {
  if (identify(path) == FileKind::onnx)
    fail(Status::usage, "{} is an ONNX file already. Use `suture fix` for it.", path);
}

void describe_interface(const Model& model, Report& report) {
  const Graph& graph = *model.graph;
  for (const Value* input : graph.inputs()) report.inputs.push_back(fmt::format("{}: {}", input->name, input->type));
  for (std::size_t index = 0; index < graph.outputs().size(); ++index) {
    const Type& own = graph.outputs()[index]->type;
    const OutputSlot& slot = graph.output_slot(index);
    report.outputs.push_back(
        fmt::format("{}: {}", slot.name, own.is_ranked() || !slot.declared.is_ranked() ? own : slot.declared));
  }
}

}  // namespace suture

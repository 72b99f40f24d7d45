#include <algorithm>

#include "formats/onnx/decode_graph.hpp"
#include "formats/onnx/ir_version.hpp"
#include "formats/onnx/opset_imports.hpp"
#include "formats/onnx/pin_weights.hpp"
#include "formats/onnx/wire.hpp"
#include "formats/placeholders/dialects.hpp"
#include "formats/read.hpp"
#include "support/fail.hpp"

namespace suture {
namespace {

using onnx::ModelProto;

void read_header(ModelProto& proto, Model& model, FaultLog& log) {
  model.ir_version = proto.ir_version();
  if (model.ir_version < oldest_ir_version || model.ir_version > newest_ir_version) {
    log.repair(fault::ir_version, "the model",
               fmt::format("it has IR version {}, and runtimes load 3 to {}", model.ir_version, newest_ir_version));
    model.ir_version = 0;
  }
  model.producer_name = proto.producer_name();
  model.producer_version = proto.producer_version();
  model.annotations = description_of(proto);
  ModelProto carried;
  if (proto.has_domain()) carried.set_domain(proto.domain());
  if (proto.has_model_version()) carried.set_model_version(proto.model_version());
  carried.mutable_training_info()->Swap(proto.mutable_training_info());
  carried.mutable_configuration()->Swap(proto.mutable_configuration());
  model.annotations.other_fields = carried.SerializeAsString();
}

/// In an old file every initializer is listed as an input, and is a constant all the same. The writer lists them again.
void unlist_initializers(Graph& graph, bool must_be_listed, FaultLog& log) {
  for (const Value* weight : graph.initializers()) {
    if (weight->is_graph_input() || !must_be_listed) continue;
    log.repair(fault::initializer_not_listed, "initializer " + weight->name, "IR version 3 needs it among the inputs");
  }
  for (std::size_t index = graph.inputs().size(); index-- > 0;) {
    if (graph.inputs()[index]->initializer() != nullptr) graph.remove_input(index);
  }
}

}  // namespace

Model transcribe_onnx(const std::string& path, FaultLog& log, const ReadOptions& options) {
  if (const int opset = options.assumed_opset; opset < 0 || opset > newest_opset())
    fail(Status::usage, "--assume-opset {}: choose one from 1 to {}", opset, newest_opset());
  if (identify(path) != FileKind::onnx) {
    fail(Status::file, "{} is a PyTorch model, not an ONNX file. Convert it with `suture export`.", path);
  }
  const std::shared_ptr<const File> file = File::open(path);
  const Skeleton skeleton = read_skeleton(file);
  ExternalData external(path, options.data_path, log);
  ValueDecoder values(*file, skeleton, external, log);

  const wire::Split graphs = wire::split(skeleton.model, ModelProto::kGraphFieldNumber).value();
  const wire::Split functions = wire::split(graphs.rest, ModelProto::kFunctionsFieldNumber).value();
  if (graphs.payloads.empty()) {
    fail(Status::file, "{} holds no graph: it is cut short, or is no ONNX model. Fetch or save it again.", path);
  }
  if (graphs.payloads.size() > 1) fail_as_damaged(*file, "it holds several models, one after another");
  ModelProto proto;
  values.parse(functions.rest, proto);

  Model model;
  read_header(proto, model, log);
  OpsetImports imports;
  for (const auto& each : proto.opset_import()) {
    imports[std::string(plain_domain(each.domain()))].push_back(each.version());
  }
  // Imports came with IR version 3.
  if (imports.empty() && proto.ir_version() > 0 && proto.ir_version() < oldest_ir_version) imports[""] = {1};
  model.opsets = certain_opsets(imports, options.assumed_opset, log);
  decode_graph(graphs.payloads.front(), *model.graph, model.opsets, values);
  for (const std::string_view bytes : functions.payloads) {
    model.functions.push_back(decode_function(bytes, model.opsets, values));
  }
  model.sources = external.finish();
  model.has_external_data = !model.sources.empty();
  model.sources.insert(model.sources.begin(), file);

  if (proto.ir_version() > 0 && proto.ir_version() < ir_version_with_constants) {
    unlist_initializers(*model.graph, proto.ir_version() == oldest_ir_version, log);
  }
  pin_named_weights(model);
  deduce_opsets(model, imports, log);
  translate_dialects(model, path);
  return model;
}

Model read_onnx(const std::string& path, Report& report, const ReadOptions& options) {
  FaultLog log(report);
  Model model = transcribe_onnx(path, log, options);
  log.stop_if_refused(path);
  return model;
}

}  // namespace suture

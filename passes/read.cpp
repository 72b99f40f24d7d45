#include <future>

#include "ir/bodies.hpp"
#include "pipeline/files.hpp"
#include "pipeline/pass.hpp"
#include "pipeline/record.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

void read(Model& model, Context& context) {
  const Settings& settings = context.settings;
  const FileKind kind = identify(settings.source);
  // Reading TorchScript is mostly waiting for libtorch to start, so the lowerings are parsed meanwhile.
  std::future<void> parsing;
  if (kind == FileKind::torchscript) parsing = std::async([] { built_in_rules(Phase::lower); });
  model = kind == FileKind::onnx ? transcribe_onnx(settings.source, context.log, settings.reading)
                                 : read_model(settings.source, kind, context.report);
  if (SimplifyReport* report = context.simplify_report) {
    report->before.nodes = count_nodes(model);
    for (const auto& file : model.sources) report->before.bytes += file->size();
  }
  if (context.record != nullptr) context.record->source = overview_of(model, settings.source);
}

const RegisterPass pass{{
    .name = "read",
    .guarantee = "the file is in memory but for its weights, with a placeholder for each operator that ONNX lacks",
    .run = read,
    .applies = [](const Model&, const Context& context) { return !context.settings.source.empty(); },
    .changes_graph = false,
}};

}  // namespace
}  // namespace suture

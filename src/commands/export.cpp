#include "suture/export.hpp"

#include <future>

#include "commands/in_memory.hpp"
#include "commands/stages.hpp"
#include "inspect/report/record.hpp"
#include "passes/legalize/retarget.hpp"
#include "passes/lower/interface.hpp"
#include "passes/precision/widen.hpp"
#include "passes/simplify/simplify.hpp"
#include "rewrite/built_in.hpp"
#include "support/fail.hpp"
#include "verify/verify.hpp"

namespace suture {
namespace {

void settle_dtypes_and_opset(Model& model, const ExportOptions& options, Report& report) {
  const Stage stage("retarget", report);
  if (!options.dtype.empty()) {
    for (const DType half : {DType::float16, DType::bfloat16}) convert_floats(model, half, DType::float32);
  }
  retarget(model, options.opset, report);
}

/// Reading TorchScript is mostly waiting for libtorch to start, and the lowerings are parsed meanwhile.
Model read_while_loading_rules(const std::string& source, FileKind kind, Report& report) {
  std::future<void> loading;
  if (kind == FileKind::torchscript) loading = std::async([] { built_in_rules(Phase::lower); });
  return read_model(source, kind, report);
}

}  // namespace

Model convert(const std::string& source, const RuleSet& rules, const ExportOptions& options, Report& report) {
  require_opset(options.opset);
  if (!options.dtype.empty() && (parse_dtype(options.dtype) != DType::float32 || !options.lower)) {
    fail(Status::usage,
         "--dtype {}: it takes float32, to widen a float16 or bfloat16 model, and does not go with --no-lower",
         options.dtype);
  }
  const FileKind kind = identify(source);
  if (kind == FileKind::onnx) fail(Status::usage, "{} is an ONNX file already. Use `suture fix` for it.", source);

  Model model = read_while_loading_rules(source, kind, report);
  model.producer_name = "suture";
  apply_input_specs(model, kind, options.inputs);
  flatten_outputs(*model.graph);
  record_source(model, source);
  model.opsets[""] = options.opset;
  if (options.lower) lower_placeholders(model, rules, options, report);
  name_outputs(*model.graph, options.output_names);
  if (options.lower) {
    settle_dtypes_and_opset(model, options, report);
    if (options.simplify) simplify(model, options.skip, report);
    apply_rules(model, rules, options, report);
    require_valid(model, options);
  }
  return model;
}

Report export_model(const std::string& source, const std::string& destination, const ExportOptions& options) {
  Report report;
  const Model model = convert(source, load_rules(options), options, report);
  verify_if_asked(model, source, options, report, !options.dtype.empty());
  save(model, destination, report);
  return report;
}

}  // namespace suture

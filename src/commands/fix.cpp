#include "suture/fix.hpp"

#include "analysis/shapes/infer.hpp"
#include "commands/in_memory.hpp"
#include "commands/repairs.hpp"
#include "commands/stages.hpp"
#include "formats/onnx/ir_version.hpp"
#include "passes/repair/inline_functions.hpp"
#include "passes/repair/repair.hpp"
#include "passes/simplify/simplify.hpp"
#include "support/fail.hpp"
#include "verify/verify.hpp"

namespace suture {
namespace {

void require_ir_version(int version) {
  if (version >= oldest_ir_version && version <= newest_ir_version) return;
  fail(Status::usage, "--ir-version {}: choose one from {} to {}", version, oldest_ir_version, newest_ir_version);
}

void set_ir_version(Model& model, int version, Report& report) {
  if (const IrNeed need = lowest_ir_version(model); need.version > version) {
    fail(Status::model, "IR version {} has no {}. The lowest that works is --ir-version {}.", version, need.feature,
         need.version);
  }
  model.ir_version = version;
  if (const int opset = model.opsets.at(""); ir_version_of_opset(opset) > version) {
    report.note(fmt::format("A runtime that stops at IR version {} may not know opset {}; --opset lowers that.",
                            version, opset));
  }
}

}  // namespace

void fix(Model& model, std::string_view name, const RuleSet& rules, const FixOptions& options, FaultLog& log) {
  if (options.opset != 0) require_opset(options.opset);
  if (options.ir_version != 0) require_ir_version(options.ir_version);
  Report& report = log.report();
  repair_unlowered(model, log);
  log.stop_if_refused(name);

  const bool is_lowered = has_placeholders(model);
  if (is_lowered) {
    lower_placeholders(model, rules, options, report);
    repair_lowered(model, log);
    log.stop_if_refused(name);
  }
  if (options.ir_version != 0 && lowest_ir_version(model).version > options.ir_version) {
    inline_functions_holding(model, [](const Node& /*node*/) { return true; }, report);
    infer_model(model, {InferOptions::Existing::refine});
  }
  settle_opset(model, options.opset, log);
  if (options.simplify) simplify(model, options.skip, report);
  apply_rules(model, rules, options, report);
  if (!options.keep_placeholders || !has_placeholders(model)) repair_interface(model, log);
  log.stop_if_refused(name);
  if (!rules.all().empty()) require_valid(model, options);
  if (options.ir_version != 0) set_ir_version(model, options.ir_version, report);
}

Report fix(const std::string& source, const std::string& destination, const FixOptions& options) {
  const RuleSet rules = load_rules(options);
  Report report;
  FaultLog log(report, options.skip);
  Model model = read_for_repair(source, options, log);
  fix(model, source, rules, options, log);
  verify_if_asked(model, source, options, report);
  save(model, destination, report);
  return report;
}

}  // namespace suture

#include <fmt/format.h>

#include "verify/verify.hpp"

#include "formats/onnx/write.hpp"
#include "ir/clone.hpp"
#include "ir/placeholder.hpp"
#include "passes/legalize/legalize.hpp"
#include "pipeline/record.hpp"
#include "pipeline/runner.hpp"
#include "support/temporary_folder.hpp"

namespace suture {
namespace {

using Outcome = Verification::Outcome;

Verification compare(const std::string& original, const Model& model, const Settings& settings,
                     const verification::TargetRuntime& runtime) {
  const TemporaryFolder folder;
  write_onnx(model, folder.file("converted.onnx"));
  return compare_with_original(original, {model, folder.file("converted.onnx"), runtime}, settings);
}

/// Before `legalize`, a graph mixes opsets and cannot run. It is converted to the newest, which changes it least.
Outcome verify_snapshot(const std::string& original, const Model& snapshot, Settings settings, bool is_by_value) try {
  if (has_placeholders(snapshot)) return Outcome::not_verified;
  settings.verification.mismatch_folder.clear();
  Model copy = clone(snapshot);
  const bool is_mixed = any_node(*copy.graph, [&](const Node& node) {
    const Signature& signature = node.signature();
    return signature.domain.empty() && &signature != onnx_signature(signature.op_type, copy.opset());
  });
  Report ignored;
  Context context(settings, ignored);
  legalize(copy, is_mixed ? std::max(rule_opset, copy.opset()) : copy.opset(), context);
  return compare(original, copy, settings, {.is_by_value = is_by_value}).outcome;
} catch (const Error&) {
  return Outcome::not_verified;
}

void run(Model& model, Context& context) {
  const Settings& settings = context.settings;
  const TemporaryFolder folder;
  // Edits may change the results, so what follows them is compared with their result.
  const Model* in_memory = context.has_run("edit") ? &context.snapshots.front().model : settings.original;
  const std::string original = in_memory != nullptr ? folder.file("original.onnx") : settings.source;
  if (in_memory != nullptr) write_onnx(*in_memory, original);
  if (context.record != nullptr) context.record->result = overview_of(model, "");
  const verification::TargetRuntime runtime = verification::start_runtime(context.target, settings.verification);
  Verification result = compare(original, model, settings, runtime);
  const bool is_runtime_fault = result.mismatch && !result.mismatch->runtime.empty();
  if (result.outcome == Outcome::different && !is_runtime_fault && !context.snapshots.empty() &&
      result.similarity.empty()) {
    bool is_certain = true;
    const std::string_view pass = first_differing_pass(context, [&](const Model& snapshot) {
      const Outcome outcome = verify_snapshot(original, snapshot, settings, runtime.is_by_value);
      if (outcome != Outcome::different) is_certain = outcome == Outcome::same;
      return outcome == Outcome::different;
    });
    result.summary += fmt::format("\nThe first pass whose result differs is `{}`{}.", pass,
                                  is_certain ? "" : ", but that of the pass before it could not be run");
  }
  require_same(std::move(result), context);
}

const RegisterPass pass{{
    .name = "verify",
    .guarantee = "the model gives the results of the original on the inputs that were tried",
    .run = run,
    .applies = [](const Model&, const Context& context) { return context.settings.verify; },
    .changes_graph = false,
}};

}  // namespace
}  // namespace suture

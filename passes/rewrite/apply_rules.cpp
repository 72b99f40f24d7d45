#include "passes/rewrite/apply_rules.hpp"

#include <fmt/format.h>

#include <unordered_map>

#include "analysis/shapes/infer.hpp"
#include "analysis/validate/arguments.hpp"
#include "commands/stages.hpp"
#include "diagnostics/faults.hpp"
#include "ir/bodies.hpp"
#include "passes/legalize/retarget.hpp"
#include "pipeline/stage.hpp"
#include "rewrite/builder/outliner.hpp"
#include "rewrite/drivers/rewriter.hpp"
#include "rewrite/drivers/typed_rules.hpp"
#include "run/evaluate.hpp"
#include "support/fail.hpp"

namespace suture {
namespace {

/// Exporters leave constants behind a Cast or an Identity, and a pattern should see through those.
class Constants {
 public:
  std::optional<Tensor> operator()(Value& value) {
    const auto [known, is_new] = known_.try_emplace(&value);
    if (!is_new) return known->second;
    const Node& node = *value.producer();
    const Tensor* passed = node.is("Identity") ? node.input(0)->constant() : nullptr;
    if (passed != nullptr) return known->second = *passed;
    if (const auto tensors = evaluate({&value})) known->second = tensors->front();
    return known->second;
  }

 private:
  std::unordered_map<const Value*, std::optional<Tensor>> known_;
};

std::string place_in_model(const Node& node) {
  std::string place = place_of(node);
  if (!node.is_exit() && !node.name.empty()) place += fmt::format(" ({})", node.signature().name);
  if (!node.is_exit() && node.graph().owner() != nullptr) place += " in " + place_of(node.graph());
  return place;
}

int opset_of(const Model& model) { return model.opsets.contains("") ? model.opsets.at("") : rule_opset; }

/// A rule that fuses into an operator which the opset lacks would otherwise seem to have worked.
void note_missing_operators(const Model& model, Report& report) {
  for (const Graph* body : bodies_of(model)) {
    walk(*body, [&](const Node& node) {
      const Signature& signature = node.signature();
      const bool is_built = node.origin != nullptr && signature.family == Signature::Family::onnx;
      if (!is_built || !signature.domain.empty() || onnx_signature(signature.op_type, opset_of(model))) return;
      int first = opset_of(model);
      while (onnx_signature(signature.op_type, first) == nullptr) ++first;
      report.note(fmt::format("Opset {} has no {}, which the rule {} builds. To keep it whole, pass --opset {}.",
                              opset_of(model), signature.name, node.origin->rule,
                              std::max(first, oldest_target_opset)));
    });
  }
}

/// What was built on the results of custom operators could not be checked until those were expanded.
void infer_after_expanding(Model& model) {
  for (const auto& [node, message] : infer_model(model, {.existing = InferOptions::Existing::refine})) {
    if (node->origin != nullptr && !node->origin->rule.empty())
      fail(Status::usage, "what the rule {} builds does not fit its arguments: {}", node->origin->rule, message);
  }
}

void require_runnable(const Model& model) {
  walk(*model.graph, [](const Node& node) {
    if (node.origin == nullptr || node.origin->rule.empty()) return;
    if (const auto fault = argument_fault(node))
      fail(Status::usage, "the {} that the rule {} builds cannot run: {}", node.signature().name, node.origin->rule,
           *fault);
  });
}

/// `retarget_built` converts what the rules have built to the model's opset.
void apply(Model& model, Rewriter& rewriter, const RuleSet& expansions, const std::function<void()>& retarget_built,
           Report& report) {
  Outliner outliner(model);
  const auto apply_everywhere = [&] {
    const BuildContext context{.lowerings = expansions.all().empty() ? nullptr : &expansions,
                               .evaluate = Constants(),
                               .target_opset = opset_of(model),
                               .outliner = &outliner};
    std::size_t rewrites = 0;
    for (Graph* body : bodies_of(model)) rewrites += rewriter.run(*body, context);
    return rewrites;
  };
  const auto settle = [&] {
    if (!expansions.all().empty()) infer_after_expanding(model);
    note_missing_operators(model, report);
    retarget_built();
  };
  if (apply_everywhere() > 0) settle();
  // Outlining comes last, since a function whose nodes had to change their opset would be inlined again.
  if (!outliner.is_wanted()) return;
  outliner.open();
  const std::size_t rewrites = apply_everywhere();
  outliner.finish();
  if (rewrites > 0) settle();
}

/// The sizes that a file declares for the results of custom operators. Rules do not rely on them, since an exporter may
/// have taken them from its sample; but whoever implements the operator may.
std::unordered_map<const Value*, Shape> declared_shapes(const Model& model) {
  std::unordered_map<const Value*, Shape> shapes;
  walk(*model.graph, [&](const Node& node) {
    if (node.signature().family != Signature::Family::open) return;
    for (Value* output : node.outputs()) {
      std::optional<Shape> shape = output->type.shape;
      for (const Use& use : output->uses()) {
        if (!shape && use.user->is_exit()) shape = use.user->graph().output_slot(use.index).declared.shape;
      }
      if (shape && model.function_called_by(node) == nullptr) shapes.emplace(output, *std::move(shape));
    }
  });
  return shapes;
}

}  // namespace

void rewrite(Model& model, const RuleSet& rules, const RewriteOptions& options, RewriteReport& report) {
  const Stage stage("rewrite", report);
  const auto declared = declared_shapes(model);
  infer_model(model);
  if (options.opset != 0) {
    require_opset(options.opset);
    retarget(model, options.opset, report, Kernels::keep);
  }
  const RuleSet checked = with_type_checks(rules, *model.graph);
  Rewriter rewriter(checked, options, report, place_in_model);
  const auto retarget_built = [&] {
    if (opset_of(model) >= oldest_target_opset) return retarget(model, opset_of(model), report, Kernels::keep);
    retarget_at_least(model, opset_of(model), report, Kernels::keep);
  };
  apply(model, rewriter, expansions_among(rules), retarget_built, report);
  require_runnable(model);
  rewriter.finish(report);
  if (declared.empty()) return;
  walk(*model.graph, [&](const Node& node) {
    for (Value* output : node.outputs()) {
      if (const auto shape = declared.find(output); shape != declared.end()) output->type.shape = shape->second;
    }
  });
}

void apply_rules(Model& model, const RuleSet& user_rules, const WriteOptions& options, Report& report) {
  if (user_rules.all().empty()) return;
  const Stage stage("rewrite", report);
  const RewriteOptions plain{options};
  const RuleSet checked = with_type_checks(user_rules, *model.graph);
  Rewriter rewriter(checked, plain, report, place_in_model);
  apply(model, rewriter, expansions_among(user_rules), [&] { retarget(model, opset_of(model), report); }, report);
}

}  // namespace suture

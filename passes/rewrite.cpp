// Applies the user's rules to an ONNX graph.

#include <fmt/format.h>

#include <unordered_map>

#include "analysis/shapes/infer.hpp"
#include "diagnostics/faults.hpp"
#include "ir/bodies.hpp"
#include "passes/legalize/legalize.hpp"
#include "pipeline/pass.hpp"
#include "rewrite/builder/outliner.hpp"
#include "rewrite/drivers/rewriter.hpp"
#include "rewrite/drivers/typed_rules.hpp"
#include "run/evaluate.hpp"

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

/// A rule that fuses into an operator which the opset lacks would otherwise seem to have worked.
void note_missing_operators(const Model& model, Report& report) {
  for (const Graph* body : bodies_of(model)) {
    walk(*body, [&](const Node& node) {
      const Signature& signature = node.signature();
      const bool is_built = node.origin != nullptr && signature.family == Signature::Family::onnx;
      if (!is_built || !signature.domain.empty() || onnx_signature(signature.op_type, model.opset())) return;
      int first = model.opset();
      while (onnx_signature(signature.op_type, first) == nullptr) ++first;
      report.note(fmt::format("Opset {} has no {}, which the rule {} builds. To keep it whole, pass --opset {}.",
                              model.opset(), signature.name, node.origin->rule, std::max(first, oldest_target_opset)));
    });
  }
}

void apply_rules(Model& model, Rewriter& rewriter, Context& context) {
  const RuleSet expansions = expansions_among(context.settings.rules);
  Outliner outliner(model);
  const auto apply_everywhere = [&] {
    BuildContext building = context.for_rules();
    building.lowerings = expansions.all().empty() ? nullptr : &expansions;
    building.evaluate = Constants();
    building.target_opset = model.opset();
    building.outliner = &outliner;
    std::size_t rewrites = 0;
    for (Graph* body : bodies_of(model)) rewrites += rewriter.run(*body, building);
    return rewrites;
  };
  const auto legalize_new_nodes = [&] {
    // What was built on the results of custom operators had no types until those were expanded.
    if (!expansions.all().empty()) infer_model(model, {.existing = InferOptions::Existing::refine});
    note_missing_operators(model, context.report);
    if (model.opset() >= oldest_target_opset) return legalize(model, model.opset(), context);
    legalize_at_least(model, model.opset(), context);
  };
  if (apply_everywhere() > 0) legalize_new_nodes();
  // Outlining comes last, since a function whose nodes had to change their opset would be inlined again.
  if (!outliner.is_wanted()) return;
  outliner.open();
  const std::size_t rewrites = apply_everywhere();
  outliner.finish();
  if (rewrites > 0) legalize_new_nodes();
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

void rewrite(Model& model, Context& context) {
  const Settings& settings = context.settings;
  const auto declared = declared_shapes(model);
  // In `export` and `fix`, earlier passes have done this.
  if (settings.goal == Settings::Goal::preserve) {
    infer_model(model);
    if (settings.opset != 0) legalize(model, settings.opset, context);
  }
  const RuleSet checked = with_type_checks(settings.rules, *model.graph);
  const RewriteOptions options{settings, settings.dry_run};
  Rewriter rewriter(checked, options, context.report, place_in_model);
  apply_rules(model, rewriter, context);
  if (context.rewrite_report != nullptr) rewriter.finish(*context.rewrite_report);
  if (declared.empty()) return;
  walk(*model.graph, [&](const Node& node) {
    for (Value* output : node.outputs()) {
      if (const auto shape = declared.find(output); shape != declared.end()) output->type.shape = shape->second;
    }
  });
}

const RegisterPass pass{{
    .name = "rewrite",
    .guarantee = "none of the user's rules matches any more",
    .run = rewrite,
    .applies =
        [](const Model&, const Context& context) {
          return context.rewrite_report != nullptr || !context.settings.rules.all().empty();
        },
    .is_optional = true,
}};

}  // namespace
}  // namespace suture

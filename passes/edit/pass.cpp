#include <array>
#include <utility>

#include "ir/bodies.hpp"
#include "ir/clone.hpp"
#include "passes/edit/steps.hpp"
#include "passes/edit/verification.hpp"
#include "pipeline/pass.hpp"
#include "support/fail.hpp"

namespace suture {
namespace {

/// What reports call the alternatives of Edit.
constexpr std::array<std::string_view, std::variant_size_v<Edit>> edit_names{
    "extract",       "add_output",     "drop_output",  "drop_input",    "rename",        "set_inputs",
    "dynamic_batch", "pin_size",       "freeze_input", "remove_node",   "set_attribute", "set_weight",
    "join",          "convert_floats", "narrow_int64", "store_weights", "quantize"};

/// Under `--verify` each edit is compared with the model before it, since only some are meant to keep the results.
void run(Model& model, Context& context) {
  const editing::Editor editor{model, context};
  editor.infer();
  const Settings& settings = context.settings;
  std::optional<Model> before;
  for (const Edit& edit : settings.edits) {
    if (settings.verify && !before) before = clone(model);
    const std::string name(edit_names.at(edit.index()));
    std::visit([&](const auto& each) { editing::apply(editor, each); }, edit);
    ++context.report.changes[name];
    editor.infer();
    if (!before) continue;
    const bool is_last = &edit == &settings.edits.back();
    if (settings.edits.size() == 1 && context.target.is_named && std::holds_alternative<edits::Quantize>(edit)) {
      // The `verify` pass compares with this, once the model is fit for the target's runtime.
      context.snapshots.push_back({"read", *std::exchange(before, std::nullopt)});
      continue;
    }
    if (!editing::compare_with(clone(*before), editor, edit, name)) context.has_unverified_edit = true;
    // A floor holds for the losses of neighbouring edits together.
    const bool adds_up = !is_last && editing::is_lossy(edit) && editing::is_lossy(*std::next(&edit));
    if (!adds_up || !settings.verification.has_floor()) before.reset();
  }
  if (model.graph->outputs().empty())
    fail(Status::usage, "the model would have no output left. Give it another with --add-output.");
  const std::size_t nodes = count_nodes(model);
  editor.prune();
  if (count_nodes(model) < nodes) editor.infer();
}

const RegisterPass edit{{.name = "edit", .guarantee = "the edits are made, and the types inferred", .run = run}};

const RegisterPass trial_run{{
    .name = "trial_run",
    .guarantee = "a model whose edits could not be compared at least runs",
    .run = [](Model& model, Context& context) { editing::require_running({model, context}); },
    .applies = [](const Model&, const Context& context) { return context.has_unverified_edit; },
    .changes_graph = false,
}};

}  // namespace
}  // namespace suture

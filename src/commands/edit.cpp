#include "commands/edit.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <set>

#include "analysis/validate/arguments.hpp"
#include "commands/edit_verification.hpp"
#include "commands/stages.hpp"
#include "diagnostics/faults.hpp"
#include "ir/clone.hpp"
#include "passes/edit/steps.hpp"
#include "passes/legalize/kernels.hpp"
#include "pipeline/stage.hpp"
#include "support/fail.hpp"

namespace suture {
namespace {

using editing::Editor;

/// What reports call the alternatives of Edit.
constexpr std::array<std::string_view, std::variant_size_v<Edit>> edit_names{
    "extract",       "add_output",     "drop_output",  "drop_input",   "rename",        "set_inputs",
    "dynamic_batch", "pin_size",       "freeze_input", "remove_node",  "set_attribute", "set_weight",
    "join",          "convert_floats", "narrow_int64", "store_weights"};

struct Misfit {
  std::string place;
  std::string reason;
};

/// Infers the types, and gives the nodes that cannot run.
std::vector<Misfit> misfits(const Editor& editor) {
  std::vector<Misfit> found;
  for (const auto& [node, message] : editor.infer()) found.push_back({place_of(*node), message});
  walk(editor.graph(), [&](const Node& node) {
    if (node.signature().family != Signature::Family::onnx) return;
    const Bindings bindings = bindings_of(node);
    if (is_mixed(bindings) || !schema_admits(bindings))
      found.push_back({place_of(node), fmt::format("there is no {}", describe(node, bindings))});
    if (const auto fault = argument_fault(node)) found.push_back({place_of(node), *fault});
  });
  return found;
}

/// What was wrong before is not the edits' doing, and need not stop them.
void require_no_new(const std::vector<Misfit>& now, const std::vector<Misfit>& before, Report& report) {
  constexpr std::size_t max_shown = 5;
  std::set<std::string_view> known;
  for (const Misfit& misfit : before) known.insert(misfit.place);
  std::vector<std::string> lines;
  for (const auto& [place, reason] : now) {
    if (known.insert(place).second && lines.size() < max_shown) lines.push_back(fmt::format("{}: {}", place, reason));
  }
  if (!lines.empty()) {
    fail(Status::model,
         "the edited model could not run:\n  {}\nNothing was written. Further edits in the same call may mend it.",
         fmt::join(lines, "\n  "));
  }
  if (!now.empty()) report.note(fmt::format("As before, {} cannot run; `suture check` tells more.", now.front().place));
}

}  // namespace

void apply_edits(Model& model, const std::vector<Edit>& edits, const WriteOptions& options, Report& report,
                 const ModelSource& joined) {
  const RuleSet rules = load_rules(options);
  const Stage stage("edit", report);
  const Editor editor{model, rules, options, report, joined};
  const auto misfits_before = misfits(editor);
  bool is_all_compared = true;
  for (const Edit& edit : edits) {
    std::optional<Model> before = options.verify ? std::optional(clone(model)) : std::nullopt;
    const std::string name(edit_names.at(edit.index()));
    std::visit([&](const auto& each) { editing::apply(editor, each); }, edit);
    ++report.changes[name];
    editor.infer();
    if (before) is_all_compared &= editing::compare_with(std::move(*before), editor, edit, name);
  }
  if (model.graph->outputs().empty())
    fail(Status::usage, "the model would have no output left. Give it another with --add-output.");
  editor.prune();
  require_no_new(misfits(editor), misfits_before, report);
  if (!is_all_compared) editing::require_running(editor);
}

Report edit(const std::string& source, const std::string& destination, const std::vector<Edit>& edits,
            const WriteOptions& options) {
  if (edits.empty()) fail(Status::usage, "name at least one edit. `suture edit --help` lists them.");
  Report report;
  require_onnx(source);
  Model model = read_model(source, FileKind::onnx, report);
  apply_edits(model, edits, options, report);
  save(model, destination, report);
  return report;
}

}  // namespace suture

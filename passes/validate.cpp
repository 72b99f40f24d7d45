// Decides which of `validate`'s diagnostics stop a command.

#include "analysis/validate/validate.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <range/v3/view/take.hpp>

#include "formats/read.hpp"
#include "ir/clone.hpp"
#include "ir/placeholder.hpp"
#include "passes/lower/placeholder_types.hpp"
#include "passes/repair/dead_branches.hpp"
#include "pipeline/pass.hpp"
#include "support/fail.hpp"

namespace suture {
namespace {

using Diagnostics = std::vector<Diagnostic>;

/// An invalid node that one of the user's rules built is a mistake in the rule file.
void blame_rules(const Diagnostics& found, const RuleSet& user_rules) {
  for (const Diagnostic& each : found) {
    if (each.node == nullptr || !each.node->origin) continue;
    const std::string& name = each.node->origin->rule;
    if (std::ranges::none_of(user_rules.all(), [&](const auto& rule) { return rule->label() == name; })) continue;
    fail(Status::usage, "the {} that the rule {} builds cannot run: {}", each.node->signature().name, name, each.text);
  }
}

void require_standard(const Model& model, const Diagnostics& found, Context& context) {
  if (needs_lowering(model, context.target) && !context.settings.keep_placeholders) {
    fail(Status::model,
         "the rules have built operators that are not standard ONNX. If that is meant, add --keep-placeholders.");
  }
  blame_rules(found, context.settings.rules);
  for (const Diagnostic& each : found) {
    if (each.node == nullptr && has_placeholders(model)) continue;
    if (each.code == &fault::missing_kernel) {
      context.log.record(*each.code, each.place, each.text, false);
    } else if (each.is_conditional() && !prevents_loading(model, *each.node)) {
      context.report.note(fmt::format("If it is reached, {} will fail: {}.", each.place, each.text));
    } else {
      context.log.refuse(*each.code, each.place, each.message());
    }
  }
}

/// The input is validated only if the result has faults, which is rare.
Diagnostics faults_of_input(const Settings& settings) {
  Report ignored;
  Model input = settings.original != nullptr ? clone(*settings.original) : read_onnx(settings.source, ignored);
  infer_with_placeholders(input, settings);
  Diagnostics found = validate(input, *settings.for_target, MissingKernels::ignored);
  for (Diagnostic& each : found) each.node = nullptr;
  return found;
}

void require_no_new(const Diagnostics& found, Context& context) {
  if (found.empty()) return;
  const Settings& settings = context.settings;
  Diagnostics added = new_diagnostics(found, faults_of_input(settings));
  // Simplifying adds no fault to a branch, but it may reveal one.
  const bool is_rewritten = context.has_run("edit") || context.has_run("rewrite");
  std::erase_if(added, [&](const Diagnostic& each) {
    return (each.code == &fault::unknown_rank && context.log.skips(*each.code)) ||
           (each.is_conditional() && !is_rewritten);
  });
  blame_rules(added, settings.rules);
  if (added.empty()) {
    const Diagnostic& first = found.front();
    return context.report.note(fmt::format("{}: {}. `suture check` gives the details.", first.place, first.text));
  }
  constexpr std::size_t max_shown = 5;
  std::string lines;
  for (const Diagnostic& each : added | ranges::views::take(max_shown))
    lines += fmt::format("\n  {}: {}: {}", each.code->name, each.place, each.node ? each.text : each.message());
  for (const Diagnostic& each : added) context.log.record(*each.code, each.place, each.text, false);
  fail(Status::model, "the result would have faults that the input does not have:{}\nNothing was written.{}", lines,
       context.has_run("edit") ? " Further edits in the same call may repair them." : "");
}

void run(Model& model, Context& context) {
  // Inference would spread the sizes that a file declares for custom operators, and those may hold for one sample only.
  std::optional<Model> copy = has_placeholders(model) ? std::optional(clone(model)) : std::nullopt;
  Model& judged = copy ? *copy : model;
  if (context.settings.goal == Settings::Goal::preserve)
    return require_no_new(validate(judged, context.target, MissingKernels::ignored), context);
  require_standard(model, validate(judged, context.target), context);
}

const RegisterPass pass{{
    .name = "validate",
    .guarantee = "the model is valid; or, for a command that does not repair, has no fault that its input lacked",
    .run = run,
    .changes_graph = false,
}};

}  // namespace
}  // namespace suture

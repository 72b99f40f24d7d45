#include "pipeline/runner.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstdio>
#include <range/v3/range/conversion.hpp>
#include <range/v3/view/transform.hpp>

#include "ir/clone.hpp"
#include "ir/text.hpp"
#include "pipeline/record.hpp"
#include "support/fail.hpp"
#include "support/spelling.hpp"

namespace suture {
namespace {

void check_pass_names(const Pipeline& pipeline, const Settings& settings) {
  const auto names = pipeline | ranges::views::transform(&PipelineEntry::pass) | ranges::to<std::vector<std::string>>();
  for (const std::string& name : settings.print_after) {
    if (name != "all" && std::ranges::count(names, name) == 0)
      fail(Status::usage, "--print-after {}: there is no such pass here{}\nThe passes of this command are {}.", name,
           suggestion(name, names), fmt::join(names, ", "));
  }
  for (const std::string_view name : names) {
    if (const Pass& pass = find_pass(name); settings.skipped_passes.contains(name) && !pass.is_optional)
      fail(Status::usage, "--skip {}: that pass cannot be left out. It ensures that {}.", name, pass.guarantee);
  }
}

/// Such a file is usually one that was not saved.
void note_empty_rule_files(Context& context) {
  for (const std::string& path : context.settings.rule_files) {
    const auto is_from_file = [&](const auto& rule) { return rule->place.starts_with(path + ":"); };
    if (std::ranges::none_of(context.settings.rules.all(), is_from_file))
      context.report.note(path + " holds no rule to apply.");
  }
}

void run_pass(const Pass& pass, Model& model, Context& context) {
  const Stage stage(pass.name, &context.report);
  pass.run(model, context);
  context.finished_passes.insert(pass.name);
  if (context.settings.verify && pass.changes_graph) context.snapshots.push_back({pass.name, clone(model)});
}

void print_after(std::string_view pass, std::string_view outcome, const Model& model) {
  std::fputs(fmt::format("# after {}: {}\n{}", pass, outcome, printable(to_text(model))).c_str(), stdout);
}

}  // namespace

void run_passes(const Pipeline& pipeline, Model& model, Context& context) {
  const Settings& settings = context.settings;
  check_pass_names(pipeline, settings);
  note_empty_rule_files(context);
  for (const auto& [name, is_enabled] : pipeline) {
    const Pass& pass = find_pass(name);
    if (context.log.has_refused() && !pass.runs_after_faults) break;
    if (!is_enabled || settings.skipped_passes.contains(name)) continue;
    const bool applies = pass.applies == nullptr || pass.applies(model, context);
    if (applies) run_pass(pass, model, context);
    if (settings.print_after.contains(name) || (applies && settings.print_after.contains("all")))
      print_after(name, applies ? pass.guarantee : "it had nothing to do", model);
  }
  if (settings.goal != Settings::Goal::check)
    context.log.stop_if_refused(settings.source.empty() ? "the model" : settings.source);
}

std::string_view first_differing_pass(const Context& context, const std::function<bool(const Model&)>& differs) {
  const std::vector<Snapshot>& snapshots = context.snapshots;
  return std::ranges::find_if(snapshots.begin(), snapshots.end() - 1, differs, &Snapshot::model)->pass;
}

}  // namespace suture

// The commands, on a Model.

#include <algorithm>

#include "commands/command.hpp"
#include "handles/reporting.hpp"
#include "handles/rules.hpp"
#include "handles/validity.hpp"
#include "pipeline/files.hpp"
#include "support/temporary_folder.hpp"
#include "suture/graph/model.hpp"

namespace suture::graph {
namespace {

using detail::RuleList;
using detail::State;

/// Runs the command on a copy, which replaces the model unless a pass throws.
void transform(State& state, Command command, Report& report) {
  detail::reporting(report, [&] {
    state.transform([&](ir::Model& draft) {
      if (state.is_edited && command.settings.goal == Settings::Goal::preserve)
        detail::require_well_formed(draft, report);
      command.run_in_memory(state.model(), draft, report);
    });
  });
  describe_interface(state.model(), report);
}

}  // namespace

Model Model::convert(const std::string& path, const ExportOptions& options, const Rules& rules) {
  Report report;
  return detail::reporting(report, [&] {
    require_pytorch(path);
    ir::Model model = export_command(options, RuleList::of(rules)).run_on_file(path, std::nullopt, report);
    describe_interface(model, report);
    // Lowering knows more than inference will after an edit.
    for (std::size_t index = 0; const ir::Value* output : model.graph->outputs()) {
      OutputSlot& slot = model.graph->output_slot(index++);
      if (!slot.declared.is_ranked() && output->type.is_ranked())
        slot.declared = ir::Type::tensor(output->type.dtype, output->type.shape);
    }
    const Graph main = State::hold(std::move(model), detail::Types::Source::inference, report);
    State::of(main).sources.add(File::open(path));
    return Model(main);
  });
}

Report Model::check(const std::string& target) const {
  State& state = State::of(*this);
  Report report{.faults = state.faults_when_read};
  detail::reporting(report, [&] {
    ir::Model copy = state.copy();
    check_command({}, target).run_in_memory(state.model(), copy, report);
  });
  return report;
}

Report Model::fix(const FixOptions& options, const Rules& rules) const {
  State& state = State::of(*this);
  Report report{.faults = state.faults_when_read};
  for (const Fault& mended : report.faults) ++report.changes[mended.name];
  transform(state, fix_command(options, RuleList::of(rules)), report);
  state.faults_when_read.clear();
  return report;
}

Report Model::infer(const ShapeOptions& options, const Rules& rules) const {
  Report report;
  transform(State::of(*this), infer_command(options, RuleList::of(rules)), report);
  return report;
}

Report Model::simplify(const WriteOptions& options, const Rules& rules) const {
  Report report;
  transform(State::of(*this), simplify_command(options, RuleList::of(rules)), report);
  return report;
}

RewriteReport Model::rewrite(const Rules& rules, const RewriteOptions& options) const {
  // A dry run works on a clone, which is then dropped.
  const Model subject = options.dry_run ? clone() : *this;
  RewriteReport report;
  transform(State::of(subject), rewrite_command(options, report, RuleList::of(rules)), report);
  return report;
}

Report Model::edit(const std::vector<Edit>& edits, const WriteOptions& options,
                   const std::map<std::string, Model>& joined) const {
  State& state = State::of(*this);
  detail::Sources sources;
  Report report;
  Command command = edit_command(edits, options);
  command.settings.joined = [&](const std::string& path) {
    const auto given = joined.find(path);
    const Model other = given != joined.end() ? given->second : load(path);
    sources.add(State::of(other).sources);
    ir::Model copy = State::of(other).copy();
    if (State::of(other).is_edited) detail::require_well_formed(copy, report);
    return copy;
  };
  transform(state, std::move(command), report);
  state.sources.add(sources);
  state.is_edited |= std::ranges::any_of(joined, [](const auto& other) { return State::of(other.second).is_edited; });
  return report;
}

Verification verify(const Model& original, const Model& changed, const VerifyOptions& options) {
  const TemporaryFolder folder;
  original.save(folder.file("original.onnx"), {.check = false});
  changed.save(folder.file("changed.onnx"));
  return ir::verify(folder.file("original.onnx"), folder.file("changed.onnx"), options);
}

}  // namespace suture::graph

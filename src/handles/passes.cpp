// The commands, on a Model.

#include <algorithm>

#include "commands/edit.hpp"
#include "commands/in_memory.hpp"
#include "commands/stages.hpp"
#include "diagnostics/faults.hpp"
#include "formats/onnx/write.hpp"
#include "handles/reporting.hpp"
#include "handles/rules.hpp"
#include "handles/validity.hpp"
#include "passes/rewrite/apply_rules.hpp"
#include "support/temporary_folder.hpp"
#include "suture/graph/model.hpp"
#include "verify/verify.hpp"

namespace suture::graph {
namespace {

using detail::RuleList;
using detail::State;

/// Lets `pass` change the model, and describes the result.
void transform(State& state, const WriteOptions& options, Report& report, const std::function<void(ir::Model&)>& pass) {
  detail::reporting(report, [&] {
    state.transform([&](ir::Model& draft) {
      pass(draft);
      if (options.verify) {
        const TemporaryFolder folder;
        write_onnx(state.model(), folder.file("original.onnx"));
        verify_if_asked(draft, folder.file("original.onnx"), options, report);
      }
    });
  });
  describe_interface(state.model(), report);
}

/// The same for a pass that does not repair.
void transform_sound(State& state, const WriteOptions& options, Report& report,
                     const std::function<void(ir::Model&)>& pass) {
  transform(state, options, report, [&](ir::Model& draft) {
    if (state.is_edited) detail::require_whole_nodes(draft, report);
    pass(draft);
  });
}

}  // namespace

Model Model::convert(const std::string& path, const ExportOptions& options, const Rules& rules) {
  Report report;
  return detail::reporting(report, [&] {
    ir::Model model = ir::convert(path, RuleList::for_pass(rules, options), options, report);
    verify_if_asked(model, path, options, report, !options.dtype.empty());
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

Report Model::check() const {
  State& state = State::of(*this);
  Report report{.faults = state.faults_of_reading};
  FaultLog log(report);
  detail::reporting(report, [&] {
    ir::Model copy = state.copy();
    ir::check(copy, log);
  });
  return report;
}

Report Model::fix(const FixOptions& options, const Rules& rules) const {
  State& state = State::of(*this);
  Report report{.faults = state.faults_of_reading};
  for (const Fault& mended : report.faults) ++report.changes[mended.name];
  FaultLog log(report, options.skip);
  transform(state, options, report,
            [&](ir::Model& draft) { ir::fix(draft, "the model", RuleList::for_pass(rules, options), options, log); });
  state.faults_of_reading.clear();
  return report;
}

Report Model::infer(const ShapeOptions& options, const Rules& rules) const {
  Report report;
  transform_sound(State::of(*this), options, report,
                  [&](ir::Model& draft) { ir::infer(draft, RuleList::for_pass(rules, options), options, report); });
  return report;
}

Report Model::simplify(const WriteOptions& options, const Rules& rules) const {
  SimplifyReport report;
  transform_sound(State::of(*this), options, report,
                  [&](ir::Model& draft) { ir::simplify(draft, RuleList::for_pass(rules, options), options, report); });
  return static_cast<Report>(std::move(report));
}

RewriteReport Model::rewrite(const Rules& rules, const RewriteOptions& options) const {
  // A dry run works on a clone, which is then dropped.
  const Model subject = options.dry_run ? clone() : *this;
  RewriteReport report;
  transform_sound(State::of(subject), options, report,
                  [&](ir::Model& draft) { ir::rewrite(draft, RuleList::for_pass(rules, options), options, report); });
  return report;
}

Report Model::edit(const std::vector<Edit>& edits, const WriteOptions& options,
                   const std::map<std::string, Model>& joined) const {
  State& state = State::of(*this);
  detail::Sources sources;
  Report report;
  const auto source = [&](const std::string& path) {
    const auto given = joined.find(path);
    const Model other = given != joined.end() ? given->second : load(path);
    sources.add(State::of(other).sources);
    ir::Model copy = State::of(other).copy();
    if (State::of(other).is_edited) detail::require_whole_nodes(copy, report);
    return copy;
  };
  // The edits verify themselves, since only they know which results are to stay the same.
  transform_sound(state, {}, report, [&](ir::Model& draft) { apply_edits(draft, edits, options, report, source); });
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

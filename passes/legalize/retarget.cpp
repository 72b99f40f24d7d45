// Rewrites a model until a target that the user has named runs all of it. It comes after every pass that makes new
// nodes, and of `simplify` it uses only the folding, so nothing undoes its work.

#include "passes/legalize/retarget.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>
#include <range/v3/view/zip.hpp>

#include "analysis/validate/validate.hpp"
#include "formats/onnx/ir_version.hpp"
#include "ir/bodies.hpp"
#include "ir/dead_code.hpp"
#include "ir/example_sizes.hpp"
#include "ir/placeholder.hpp"
#include "passes/legalize/legalizer.hpp"
#include "passes/legalize/structure/constants.hpp"
#include "passes/simplify/steps.hpp"
#include "pipeline/files.hpp"
#include "pipeline/pass.hpp"
#include "support/fail.hpp"
#include "target/tensors.hpp"

namespace suture {
namespace {

/// The passes that change more than one node can see, in their order. Each runs in every round in which it applies.
const std::vector<std::string_view> whole_graph_passes{"flatten", "narrow_integers", "fit_ranks"};
/// These hide what the nodes mean from the rules, so they wait for a round that has changed nothing.
const std::vector<std::string_view> late_passes{"stand_ins", "saturate"};

/// Real models need two to six.
constexpr int max_rounds = 16;
/// Rounds that go on longer circle round a node that will be refused. The late passes still remove the other blockers.
constexpr int max_early_rounds = 8;

void infer(Model& model) { infer_model(model, {.existing = InferOptions::Existing::refine}); }

void fold(Model& model, const Context& context) {
  using namespace simplification;
  Graph& graph = *model.graph;
  const NodeSet kept = context.target.fixed_sizes ? NodeSet() : fusable_attention(graph);
  const bool computes = !context.settings.skip.contains("constant_folding");
  Budget budget{.growth = 1 << 16};
  for (int round = 0; round < max_rounds; ++round) {
    infer(model);
    std::size_t changes = resolve_branches(graph);
    changes += gather_constants(graph, kept);
    changes += merge_weights(graph, 1 << 12);
    changes += merge_duplicates(graph, kept);
    remove_dead_code(graph);
    changes += computes ? fold_constants(graph, budget, kept) : 0;
    remove_dead_code(graph);
    if (changes == 0) return;
  }
}

/// Returns whether any of them seems to have changed the model.
bool run_each(const std::vector<std::string_view>& passes, Model& model, Context& context) {
  const auto state = [&] { return std::pair(count_nodes(model), context.report.changes); };
  const auto before = state();
  for (const std::string_view name : passes) {
    const Pass& pass = find_pass(name);
    if (pass.applies != nullptr && !pass.applies(model, context)) continue;
    pass.run(model, context);
    infer(model);
  }
  return state() != before;
}

/// One for each cause, at the first place that has it.
std::vector<Diagnostic> grouped(const std::vector<Diagnostic>& all) {
  std::vector<Diagnostic> groups;
  std::map<std::string, std::size_t> counts;
  for (const Diagnostic& each : all) {
    if (each.node == nullptr || counts[each.text]++ == 0) groups.push_back(each);
  }
  for (Diagnostic& each : groups) {
    if (each.node != nullptr && counts[each.text] > 1)
      each.place += fmt::format(", and {} more", counts[each.text] - 1);
  }
  return groups;
}

/// Withdraws the faults that were listed when it still seemed that they could be repaired.
void unlist(const std::vector<Diagnostic>& blockers, Report& report) {
  for (const Diagnostic& each : blockers)
    std::erase_if(report.faults,
                  [&](const Fault& fault) { return fault.mendable && each.text.starts_with(fault.message); });
}

void refuse(const std::vector<Diagnostic>& blockers, Context& context) {
  unlist(blockers, context.report);
  std::string lines;
  for (const Diagnostic& each : blockers) {
    context.log.refuse(*each.code, each.place, each.message());
    const Fault& fault = context.report.faults.back();
    lines += fmt::format("\n  {}: {}: {}", fault.name, fault.place, fault.message);
  }
  if (context.settings.goal != Settings::Goal::check)
    fail(Status::model, "the model cannot be made to run in {}:{}", context.target.name, lines);
}

void note_avoided_nodes(const Model& model, Context& context) {
  walk(*model.graph, [&](const Node& node) {
    if (const Defect* defect = context.target.avoids(node)) {
      context.report.note(
          fmt::format("{} stays, though in {} {}.", node.signature().name, context.target.name, defect->reason));
    }
  });
}

bool is_dynamic_input(const Diagnostic& each) { return each.node == nullptr && each.code == &fault::target_sizes; }

/// Gives the model the sizes of a PyTorch file's example again, which lowering has dropped.
void recall_example(Model& model, const std::string& source) {
  if (source.empty() || identify(source) == FileKind::onnx) return;
  Report ignored;
  const Model captured = read_model(source, identify(source), ignored);
  const ExampleSizes examples = example_sizes(captured);
  for (const auto& [input, parameter] : ranges::views::zip(model.graph->inputs(), captured.graph->inputs())) {
    // A list becomes several inputs, so the positions no longer agree after it.
    if (!input->type.shape || !parameter->type.shape) return;
    for (const auto& [size, recorded] : ranges::views::zip(*input->type.shape, *parameter->type.shape)) {
      if (const auto known = size_in_example(recorded, examples)) add_example_size(model, size, *known);
    }
  }
}

std::vector<Diagnostic> find_dynamic_inputs(Model& model, const Context& context) {
  if (std::ranges::none_of(find_blockers(model, context.target), is_dynamic_input)) return {};
  recall_example(model, context.settings.source);
  std::vector<Diagnostic> found = find_blockers(model, context.target);
  std::erase_if(found, std::not_fn(is_dynamic_input));
  return found;
}

void retarget(Model& model, Context& context) {
  std::map<const Node*, std::string> reasons;
  // Placeholders that PyTorch wrote may write in place, so their order and their duplicates matter.
  const bool may_fold = !has_pytorch_operators(model);
  // The advice on these must name the dtypes that the inputs have now.
  std::vector<Diagnostic> dynamic_inputs = find_dynamic_inputs(model, context);
  for (int round = 0; round < max_rounds; ++round) {
    if (may_fold) fold(model, context);
    const bool is_restructured = run_each(whole_graph_passes, model, context);
    Legalizer legalizer(model.opset(), context.target, context);
    const bool is_rewritten = legalizer.run(model);
    reasons = legalizer.blocked();
    const bool is_settled = !is_restructured && !is_rewritten;
    if (!is_settled && round < max_early_rounds) continue;
    if (!run_each(late_passes, model, context) && is_settled) break;
  }
  if (context.target.private_buffers) find_pass("private_buffers").run(model, context);
  std::vector<Diagnostic> blockers = find_blockers(model, context.target);
  std::erase_if(blockers, is_dynamic_input);
  // Most nodes are blocked only for want of sizes, and which ones shows only when those are given.
  if (!dynamic_inputs.empty()) {
    unlist(blockers, context.report);
    if (!blockers.empty()) dynamic_inputs.back().text += ". Fix the sizes first, as some nodes can be judged only then";
    blockers = std::move(dynamic_inputs);
  }
  for (Diagnostic& each : blockers) {
    const auto reason = reasons.find(each.node);
    if (reason == reasons.end()) continue;
    each.text = each.code == &fault::target_opset ? fmt::format("{}. {}", each.text, reason->second) : reason->second;
  }
  if (!blockers.empty()) refuse(grouped(blockers), context);
  note_avoided_nodes(model, context);
  if (context.target.private_constants) structure::privatize_constants(model, context.target);
}

const RegisterPass pass{{
    .name = "retarget",
    .guarantee = "the target that was named runs every node, and is known to miscompute none",
    .run = retarget,
    .applies = [](const Model&, const Context& context) { return context.target.is_named; },
}};

}  // namespace

void list_blockers_of_file(const Model& model, Context& context) {
  const Target& target = context.target;
  const auto list = [&](const FaultKind& code, std::string text) {
    context.log.record(code, "the model", std::move(text), true);
  };
  if (model.opset() < target.min_opset || model.opset() > target.max_opset) {
    list(fault::target_opset, fmt::format("{} takes opsets {} to {}, and not {}", target.name, target.min_opset,
                                          target.max_opset, model.opset()));
  }
  if (target.ir_version != 0 && model.ir_version > target.ir_version) {
    list(fault::ir_version,
         fmt::format("{} stops at IR version {}, and this is {}", target.name, target.ir_version, model.ir_version));
  }
  if (!target.local_functions && !model.functions.empty())
    list(fault::target_operator, target.name + " has no local functions");
  if (any_node(*model.graph, [&](const Node& node) { return needs_stand_in(node, target); }))
    list(fault::target_dtype, target.name + " lacks a dtype that the model computes in");
  std::vector<Diagnostic> blockers = find_blockers(model, target);
  std::erase_if(blockers, [](const Diagnostic& each) { return each.node != nullptr && is_built_by_rule(*each.node); });
  for (const Diagnostic& each : grouped(blockers)) context.log.record(*each.code, each.place, each.text, true);
}

}  // namespace suture

#include "commands/stages.hpp"

#include <fmt/ranges.h>

#include "analysis/shapes/infer.hpp"
#include "diagnostics/faults.hpp"
#include "formats/onnx/write.hpp"
#include "inspect/report/record.hpp"
#include "ir/placeholder.hpp"
#include "passes/legalize/retarget.hpp"
#include "passes/lower/interface.hpp"
#include "passes/lower/lower.hpp"
#include "passes/repair/inline_functions.hpp"
#include "rewrite/drivers/greedy.hpp"
#include "support/fail.hpp"
#include "support/spelling.hpp"
#include "torchscript/client.hpp"

namespace suture {
namespace {

std::string describe(const std::vector<Leftover>& leftovers) {
  std::string causes;
  std::vector<std::string> blocked;
  for (const Leftover& each : leftovers) {
    if (each.reason.empty()) {
      blocked.push_back(fmt::format("{} x{}", on_one_line(each.op), each.count));
      continue;
    }
    const auto add_line = [&](const std::string& line) { causes += on_one_line(line) + "\n"; };
    add_line(fmt::format("  {} x{}{}{}", each.op, each.count, each.places.empty() ? "" : " at ",
                         fmt::join(each.places, ", ")));
    add_line("    " + each.reason);
    if (!each.rule_to_start_from.empty()) add_line("    a rule to start from:  " + each.rule_to_start_from);
  }
  if (!blocked.empty())
    causes +=
        fmt::format("  Blocked only by those, as their arguments have no known type: {}\n", fmt::join(blocked, ", "));
  return causes;
}

Fault as_fault(const Leftover& left) {
  return {std::string(fault::placeholder.name), fmt::to_string(fmt::join(left.places, ", ")),
          fmt::format("{} x{} stays: {}", left.op, left.count,
                      left.reason.empty() ? "its arguments come from another that stays" : left.reason),
          false};
}

/// The rules whose patterns span several placeholders. They come first, since lowering takes one node at a time.
RuleSet spanning_rules(const RuleSet& rules) {
  RuleSet spanning;
  for (const auto& rule : rules.all()) {
    if (!rule->is_local && rule->root.find("::") != std::string::npos) spanning.add(*rule);
  }
  return spanning;
}

}  // namespace

Model read_model(const std::string& path, FileKind kind, Report& report) {
  const Stage stage("read", report);
  Model model = kind == FileKind::torchscript        ? load_torchscript(path, report)
                : kind == FileKind::exported_program ? read_exported_program(path, report)
                                                     : read_onnx(path, report);
  if (const Record* record = Record::current(); record != nullptr && !record->source) record_source(model, path);
  return model;
}

Model read_typed(const std::string& path) {
  Report ignored;
  const FileKind kind = identify(path);
  Model model = read_model(path, kind, ignored);
  if (kind == FileKind::onnx) {
    const Stage stage("infer");
    infer_model(model);
  } else {
    flatten_outputs(*model.graph);
  }
  return model;
}

void require_onnx(const std::string& path) {
  if (identify(path) != FileKind::onnx)
    fail(Status::usage, "{} is a PyTorch file, not ONNX. Use `suture export` for it.", path);
}

RuleSet load_rules(const WriteOptions& options) {
  RuleSet all;
  for (const std::string& path : options.rule_files) all.add_file(path);
  RuleSet kept;
  for (const auto& rule : all.all()) {
    if (!options.skip.contains(rule->label())) kept.add(*rule);
  }
  return kept;
}

void require_opset(int opset) {
  if (opset < oldest_target_opset || opset > rule_opset)
    fail(Status::usage, "--opset {}: choose one from {} to {}", opset, oldest_target_opset, rule_opset);
}

bool has_placeholders(const Model& model) {
  bool found = false;
  walk(*model.graph, [&](const Node& node) { found |= is_placeholder(model, node); });
  return found;
}

bool has_pytorch_operators(const Model& model) {
  bool found = false;
  walk(*model.graph, [&](const Node& node) { found = found || is_torch_domain(node.signature().domain); });
  return found;
}

void lower_placeholders(Model& model, const RuleSet& user_rules, const WriteOptions& options, Report& report) {
  const Stage stage("lower", report);
  prepare_for_lowering(model, report);
  if (!has_placeholders(model)) return;
  rewrite_greedily(*model.graph, spanning_rules(user_rules), {}, report);
  const std::vector<Leftover> leftovers = lower(model, user_rules, report);
  model.opsets.erase(std::string(placeholder_form_domain));
  if (leftovers.empty()) return;
  if (Record* record = Record::current()) record->leftovers = leftovers;
  if (options.keep_placeholders) {
    report.note(fmt::format("Placeholders remain:\n{}", describe(leftovers)));
    return;
  }
  for (const Leftover& each : leftovers) report.faults.push_back(as_fault(each));
  fail(Status::model,
       "these operators could not be turned into standard ONNX:\n{}Put rules for them in a file and pass it with "
       "--rules, or write the model as it is with --keep-placeholders.",
       describe(leftovers));
}

void require_valid(Model& model, const WriteOptions& options) {
  const Stage stage("check");
  if (has_placeholders(model)) {
    if (options.keep_placeholders) return;
    fail(Status::model,
         "the rules have built operators that are not standard ONNX. If that is meant, add --keep-placeholders.");
  }
  std::vector<std::string> faults;
  for (const auto& [node, message] : infer_model(model, {.existing = InferOptions::Existing::refine}))
    faults.push_back(message);
  const Graph& graph = *model.graph;
  if (graph.outputs().empty()) faults.emplace_back("it returns no tensor");
  for (std::size_t index = 0; index < graph.outputs().size(); ++index) {
    const auto is_enough = [](const Type& type) {
      return type.is_tensor() ? type.is_ranked() : type.kind != Type::Kind::unknown;
    };
    if (!is_enough(graph.outputs()[index]->type) && !is_enough(graph.output_slot(index).declared)) {
      faults.push_back(fmt::format("the rank of the output {} depends on the data, and ONNX needs it to be known",
                                   graph.output_slot(index).name));
    }
  }
  if (!faults.empty()) fail(Status::model, "the model would not be valid:\n  {}", fmt::join(faults, "\n  "));
}

void describe_interface(const Model& model, Report& report) {
  const Graph& graph = *model.graph;
  for (const Value* input : graph.inputs()) report.inputs.push_back(fmt::format("{}: {}", input->name, input->type));
  for (std::size_t index = 0; index < graph.outputs().size(); ++index) {
    const Type& own = graph.outputs()[index]->type;
    const OutputSlot& slot = graph.output_slot(index);
    report.outputs.push_back(
        fmt::format("{}: {}", slot.name, own.is_ranked() || !slot.declared.is_ranked() ? own : slot.declared));
  }
}

void save(const Model& model, const std::string& path, Report& report) {
  const Stage stage("write", report);
  write_onnx(model, path);
  record_result(model, path);
  describe_interface(model, report);
}

}  // namespace suture

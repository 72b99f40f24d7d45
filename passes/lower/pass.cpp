// The `lower` pass, and its dry run for `check`.

#include <fmt/ranges.h>

#include <map>
#include <set>

#include "formats/pt2/custom_parameters.hpp"
#include "ir/inline_functions.hpp"
#include "ir/placeholder.hpp"
#include "passes/lower/lower.hpp"
#include "passes/lower/placeholder_types.hpp"
#include "pipeline/pass.hpp"
#include "pipeline/record.hpp"
#include "rewrite/builder/torch_call.hpp"
#include "rewrite/built_in.hpp"
#include "rewrite/drivers/greedy.hpp"
#include "support/fail.hpp"
#include "support/spelling.hpp"

namespace suture {
namespace {

std::string describe(const std::vector<Unlowered>& unlowered) {
  std::string causes;
  std::vector<std::string> blocked;
  for (const Unlowered& each : unlowered) {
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

std::string reason_for(const Unlowered& left) {
  return left.reason.empty() ? "its arguments come from another that stays" : left.reason;
}

/// The rules whose patterns span several placeholders. They come first, since lowering takes one node at a time.
RuleSet spanning_rules(const RuleSet& rules) {
  RuleSet spanning;
  for (const auto& rule : rules.all()) {
    if (!rule->is_local && rule->root.find("::") != std::string::npos) spanning.add(*rule);
  }
  return spanning;
}

/// The user's rules for operators that the model does not have.
std::vector<const Rule*> idle_rules(const Model& model, const RuleSet& rules) {
  if (rules.all().empty()) return {};
  std::set<std::string_view> present;
  walk(*model.graph, [&](const Node& node) { present.insert(node.signature().name); });
  std::vector<const Rule*> idle;
  for (const auto& rule : rules.all()) {
    if (!present.contains(split_overload(rule->root).first)) idle.push_back(rule.get());
  }
  return idle;
}

/// Points to a rule that was probably meant for the operator, but has a typo or lacks the namespace.
void mention_misnamed_rule(Unlowered& left, const std::vector<const Rule*>& idle) {
  const auto meant = std::ranges::find_if(idle, [&](const Rule* rule) {
    const std::string name(split_overload(rule->root).first);
    return left.op.ends_with("::" + name) || !suggestion(name, {left.op}).empty();
  });
  if (left.reason != "no rule lowers it" || meant == idle.end()) return;
  left.reason += fmt::format(". Your rule for `{}` matched nothing; did you mean `{}`?", (*meant)->root, left.op);
}

void lower_placeholders(Model& model, Context& context) {
  inline_functions_to_lower(model, context.report);
  if (!needs_lowering(model, context.target)) return;
  if (!context.settings.source.empty()) pt2::add_saved_parameters(model, context.settings.source);
  const std::vector<const Rule*> idle = idle_rules(model, context.settings.rules);
  rewrite_greedily(*model.graph, spanning_rules(context.settings.rules), {context.for_rules()}, context.report);
  std::vector<Unlowered> unlowered = lower(model, context);
  for (Unlowered& each : unlowered) mention_misnamed_rule(each, idle);
  model.opsets.erase(std::string(placeholder_form_domain));
  if (unlowered.empty()) return;
  if (context.record != nullptr) context.record->unlowered = unlowered;
  if (context.settings.keep_placeholders) return context.report.note("Placeholders remain:\n" + describe(unlowered));
  for (const Unlowered& each : unlowered) {
    context.log.record(fault::placeholder, fmt::to_string(fmt::join(each.places, ", ")),
                       fmt::format("{} x{} stays: {}", each.op, each.count, reason_for(each)), false);
  }
  fail(Status::model,
       "these operators could not be turned into standard ONNX:\n{}Put rules for them in a file and pass it with "
       "--rules, or write the model as it is with --keep-placeholders.",
       describe(unlowered));
}

/// The placeholders of one operator.
struct Occurrences {
  std::string first_place;
  std::size_t count = 0;
};

std::map<std::string, Occurrences> find_placeholders(const Model& model, const Target& target) {
  std::map<std::string, Occurrences> found;
  walk(*model.graph, [&](const Node& node) {
    if (!needs_lowering(model, node, target)) return;
    Occurrences& occurrences = found[node.signature().name];
    if (occurrences.count++ > 0) return;
    const bool has_source = node.origin && !node.origin->source.empty();
    occurrences.first_place = place_of(node) + (has_source ? " at " + node.origin->source : "");
  });
  return found;
}

/// Lists each operator as a fault, which `fix` repairs unless there is a reason why it stays.
void try_lowering(Model& model, Context& context) {
  FaultLog& log = context.log;
  const auto placeholders = find_placeholders(model, context.target);
  std::map<std::string, std::string> reasons;
  if (!log.has_refused()) {
    for (const Unlowered& left : lower(model, context)) reasons.emplace(left.op, reason_for(left));
  } else {
    // A broken graph cannot be lowered, so only the operators that have no rule at all can be named.
    for (const auto& [op, occurrences] : placeholders) {
      if (built_in_rules(Phase::lower).rooted_at(op).empty() && torch_overloads(op).empty())
        reasons[op] = "no rule lowers it";
    }
  }
  for (const auto& [op, occurrences] : placeholders) {
    const std::string problem = fmt::format("{} x{} is no standard operator", op, occurrences.count);
    const bool is_argument = op == "prim::Constant" || op == "prim::ListConstruct";
    // An operator of the default domain that can be lowered has already been listed as a removed one.
    const bool is_removed = op.find("::") == std::string::npos;
    if (const auto reason = reasons.extract(op)) {
      log.refuse(fault::placeholder, occurrences.first_place, problem + ", and stays: " + reason.mapped());
    } else if (!is_argument && !is_removed) {
      log.repair(fault::placeholder, occurrences.first_place, problem);
    }
  }
  for (const auto& [op, reason] : reasons) log.refuse(fault::placeholder, op, "it cannot be lowered: " + reason);
}

/// The placeholders that read the results of a vendor's operator can be lowered only if those have types.
void infer_vendor_operators(Model& model, const Context& context) {
  const auto is_kept = [&](const Node& node) { return context.target.has_vendor_operator(node); };
  if (!any_node(*model.graph, is_kept)) return;
  const auto infer = [&](Node& node) { return is_kept(node) && infer_by_lowering(node, context.settings); };
  infer_model(model, {.existing = InferOptions::Existing::refine, .unknown_operator = infer});
}

void run(Model& model, Context& context) {
  if (!context.log.has_refused()) infer_vendor_operators(model, context);
  if (context.settings.goal == Settings::Goal::check) {
    context.log.refuse_on_error(fault::placeholder, [&] { try_lowering(model, context); });
  } else if (!context.log.has_refused()) {
    lower_placeholders(model, context);
  }
}

const RegisterPass pass{{
    .name = "lower",
    .guarantee = "every operator is standard ONNX, and nothing is written in place",
    .run = run,
    .applies = [](const Model& model, const Context& context) { return needs_lowering(model, context.target); },
    .runs_after_faults = true,
}};

}  // namespace
}  // namespace suture

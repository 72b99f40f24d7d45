#include "suture/check.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "commands/in_memory.hpp"
#include "commands/repairs.hpp"
#include "ir/placeholder.hpp"
#include "passes/lower/lower.hpp"
#include "passes/repair/repair.hpp"
#include "pipeline/stage.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

/// The placeholders of one operator.
struct Sighting {
  std::string first_place;
  std::size_t count = 0;
};
using Sightings = std::map<std::string, Sighting>;

Sightings find_placeholders(const Model& model) {
  Sightings sightings;
  walk(*model.graph, [&](const Node& node) {
    if (!is_placeholder(model, node)) return;
    Sighting& sighting = sightings[node.signature().name];
    if (sighting.count++ > 0) return;
    const bool has_source = node.origin && !node.origin->source.empty();
    sighting.first_place = place_of(node) + (has_source ? " at " + node.origin->source : "");
  });
  return sightings;
}

/// Why each operator stays that does.
using Reasons = std::map<std::string, std::string>;

Reasons try_lowering(Model& model, const Sightings& sightings, FaultLog& log) {
  const Stage stage("lower");
  Reasons reasons;
  if (log.has_refused()) {
    for (const auto& [op, sighting] : sightings) {
      if (built_in_rules(Phase::lower).rooted_at(op).empty() && torch_overloads(op).empty())
        reasons[op] = "no rule lowers it";
    }
    return reasons;
  }
  for (const Leftover& left : lower(model, {}, log.report())) {
    reasons.emplace(left.op, left.reason.empty() ? "its arguments come from another that stays" : left.reason);
  }
  return reasons;
}

void report_placeholders(const Sightings& sightings, Reasons reasons, FaultLog& log) {
  for (const auto& [op, sighting] : sightings) {
    const std::string problem = fmt::format("{} x{} is no standard operator", op, sighting.count);
    const bool is_argument = op == "prim::Constant" || op == "prim::ListConstruct";
    // An operator of the default domain that can be lowered has been told of as a removed one.
    const bool is_removed = op.find("::") == std::string::npos;
    if (const auto reason = reasons.extract(op)) {
      log.refuse(fault::placeholder, sighting.first_place, fmt::format("{}, and stays: {}", problem, reason.mapped()));
    } else if (!is_argument && !is_removed) {
      log.mend(fault::placeholder, sighting.first_place, problem);
    }
  }
  for (const auto& [op, reason] : reasons) log.refuse(fault::placeholder, op, "it cannot be lowered: " + reason);
}

/// Runs a stage that stops at its first fault.
void attempt(const FaultKind& kind, FaultLog& log, const std::function<void()>& stage) {
  try {
    stage();
  } catch (const Error& error) {
    if (error.status() != Status::model) throw;
    log.refuse(kind, "the model", error.what());
  }
}

}  // namespace

void check(Model& model, FaultLog& log) {
  repair_unlowered(model, log);
  if (const Sightings sightings = find_placeholders(model); !sightings.empty()) {
    attempt(fault::placeholder, log, [&] { report_placeholders(sightings, try_lowering(model, sightings, log), log); });
    if (!log.has_refused()) repair_lowered(model, log);
  }
  // Past a fault that remains, types are unknown, and all that these would find follows from it.
  if (!log.has_refused()) attempt(fault::opset_mismatch, log, [&] { settle_opset(model, 0, log); });
  if (!log.has_refused()) repair_interface(model, log);
}

Report check(const std::string& source, const ReadOptions& options) {
  Report report;
  FaultLog log(report);
  Model model = read_for_repair(source, options, log);
  check(model, log);
  return report;
}

}  // namespace suture

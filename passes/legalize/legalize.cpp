// Converting a model to an opset. For a target that the user has named, that is all that happens here, so that the
// passes which follow see no workarounds; `retarget` does the rest, and reports what could not be converted.

#include "passes/legalize/legalize.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "ir/clone.hpp"
#include "passes/legalize/legalizer.hpp"
#include "passes/targets/catalog.hpp"
#include "support/fail.hpp"

namespace suture {
namespace {

const Target& target_for_conversion(const Settings& settings) {
  return settings.for_target->is_named ? standard_target() : *settings.for_target;
}

/// Returns what could not be converted: a line for each operator and reason.
std::vector<std::string> convert(Model& model, int opset, Context& context) {
  Legalizer legalizer(opset, target_for_conversion(context.settings), context);
  legalizer.run(model);
  std::map<std::string, std::set<std::string>> sources;
  for (const auto& [node, reason] : legalizer.blocked()) {
    if (node->is_erased()) continue;
    auto& lines = sources[reason];
    if (node->origin != nullptr && !node->origin->source.empty()) lines.insert(node->origin->source);
  }
  std::vector<std::string> lines;
  lines.reserve(sources.size());
  for (const auto& [reason, places] : sources) {
    lines.push_back(places.empty() ? reason : fmt::format("{} (at {})", reason, *places.begin()));
  }
  return lines;
}

bool needs_nothing(const Model& model, int opset, const Target& target) {
  return model.functions.empty() && !any_node(*model.graph, [&](const Node& node) {
           const Signature& signature = node.signature();
           if (signature.family != Signature::Family::onnx || !signature.domain.empty()) return false;
           return signature.deprecated || onnx_signature(signature.op_type, opset) != &signature ||
                  !target.accepts(node, bindings_of(node));
         });
}

/// Why the model cannot be converted to `opset`, found on a copy.
std::vector<std::string> failures_in(const Model& model, int opset, const Settings& settings) {
  if (needs_nothing(model, opset, target_for_conversion(settings))) return {};
  Model copy = clone(model);
  Report unread;
  Context context(settings, unread);
  return convert(copy, opset, context);
}

std::optional<int> lowest_working_opset(const Model& model, int first, const Settings& settings) {
  const Target& target = *settings.for_target;
  const int last = target.is_named ? std::min(target.max_opset, newest_opset()) : newest_opset();
  for (int opset = std::max(first, oldest_target_opset); opset <= last; ++opset) {
    if (failures_in(model, opset, settings).empty()) return opset;
  }
  return std::nullopt;
}

std::string advice(const Model& model, int opset, const Settings& settings) {
  if (const auto higher = lowest_working_opset(model, opset + 1, settings)) {
    return fmt::format("The lowest opset that works is {0}: pass --opset {0}.", *higher);
  }
  for (int lower = opset - 1; lower >= oldest_target_opset; --lower) {
    if (failures_in(model, lower, settings).empty())
      return fmt::format("No later opset works either: pass --opset {}.", lower);
  }
  return "No other opset works either. Change that part of the model, or replace it with --rules.";
}

}  // namespace

void require_opset(int opset) {
  if (opset < oldest_target_opset || opset > newest_opset())
    fail(Status::usage, "--opset {}: choose one from {} to {}", opset, oldest_target_opset, newest_opset());
}

int opset_for(const Target& target, int own) {
  if (!target.is_named) return own;
  if (target.preferred_opset != 0) return target.preferred_opset;
  // What replaces an illegal node can be converted down only so far.
  return std::clamp(own, std::max(target.min_opset, oldest_target_opset), target.max_opset);
}

void legalize(Model& model, int opset, Context& context) {
  const std::vector<std::string> failures = convert(model, opset, context);
  if (!failures.empty() && !context.target.is_named) {
    fail(Status::model, "the model cannot be written in opset {}:\n  {}\n{}", opset, fmt::join(failures, "\n  "),
         advice(model, opset, context.settings));
  }
}

int legalize_at_least(Model& model, int opset, Context& context) {
  int chosen = opset;
  if (const std::vector<std::string> failures = failures_in(model, opset, context.settings); !failures.empty()) {
    chosen = lowest_working_opset(model, opset + 1, context.settings).value_or(opset);
    if (chosen != opset)
      context.report.note(fmt::format("The opset was raised from {} to {} for {}.", opset, chosen, failures.front()));
  }
  legalize(model, chosen, context);
  return chosen;
}

}  // namespace suture

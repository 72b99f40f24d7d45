// Each node gets the first of these that works: it is kept, it moves to the opset's version of its operator, it gets
// wider dtypes, a rule replaces it by others, it gets other dtypes with the same results. Nodes that are built on the
// way are of the opset that rules are written in, and are converted likewise.

#include "passes/legalize/legalize.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "analysis/shapes/infer.hpp"
#include "diagnostics/example_recorder.hpp"
#include "diagnostics/faults.hpp"
#include "ir/clone.hpp"
#include "ir/dead_code.hpp"
#include "ir/inline_functions.hpp"
#include "ir/ops/bindings.hpp"
#include "passes/legalize/casts.hpp"
#include "passes/legalize/versions.hpp"
#include "rewrite/builder/builder.hpp"
#include "rewrite/built_in.hpp"
#include "run/evaluate.hpp"
#include "support/fail.hpp"

namespace suture {
namespace {

constexpr std::string_view narrowing_advice =
    ". To compute it with fewer digits, pass --assume float32_is_enough, or convert the model with `suture edit "
    "--dtype "
    "float32`";

bool is_standard(const Node& node) {
  return node.signature().family == Signature::Family::onnx && node.signature().domain.empty();
}

/// Whether a rule made the node. A node of the file is changed only if it cannot run at all.
bool is_built_by_rule(const Node& node) { return node.origin != nullptr && !node.origin->rule.empty(); }

bool is_legal(const Node& node, const Target& target) {
  return target.accepts(node, bindings_of(node)) && !(is_built_by_rule(node) && target.miscomputes(node));
}

/// ONNX's checker fails on a MeanVarianceNormalization that leaves its axes at their default.
void set_default_axes(Node& node) {
  if (node.is("MeanVarianceNormalization")) node.set_attribute("axes", node.attribute_or<Ints>("axes", {}));
}

/// Puts `results` in place of the node, which keeps its names and what is known of its types.
void replace(Node& node, const Vals& results) {
  for (Value* old : node.outputs()) {
    if (old->uses().empty()) continue;
    Value& value = results.at(old->index()).as_tensor().value();
    if (value.name.empty()) {
      value.name = old->name;
      if (old->type.is_ranked() && value.producer() != nullptr) value.type = old->type;
    }
    old->replace_uses_with(value);
  }
  node.graph().erase(node);
}

class Legalizer {
 public:
  Legalizer(int opset, Context& context)
      : opset_(opset), context_(&context), target_(&context.target), report_(&context.report), versions_(opset) {}

  void run(Model& model) {
    source_opset_ = model.opsets.contains("") ? model.opsets.at("") : opset_;
    inline_changing_functions(model);
    convert(*model.graph);
    if (has_rebuilt_) remove_dead_code(*model.graph);
    model.opsets[""] = opset_;
    for (Function& function : model.functions) function.opsets[""] = opset_;
  }

  /// What could not be converted: a line for each operator and reason.
  std::vector<std::string> failures() const {
    std::map<std::string, std::set<std::string>> sources;
    for (const auto& [node, reason] : blocked_) {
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

 private:
  /// Types and attributes are known only where a function is called, so it stays only if it is valid for any of them.
  void inline_changing_functions(Model& model) {
    const std::size_t count = model.functions.size();
    const auto changes = [&](const Node& node) {
      return is_standard(node) && (node.signature().since_version > opset_ || !versions_.only_relabels(node));
    };
    inline_functions_holding(model, changes, *report_);
    if (model.functions.size() < count) infer_model(model, {.existing = InferOptions::Existing::refine});
    for (const Function& function : model.functions) {
      walk(*function.body, [&](Node& node) {
        if (is_standard(node)) versions_.relabel(node);
      });
    }
  }

  void convert(Graph& graph) {
    for (Node* node = &*graph.begin(); node != nullptr && !node->is_exit();) {
      Node* previous = node->previous();
      if (is_standard(*node) && !blocked_.contains(node)) convert(*node);
      if (node->is_erased() || node->previous() != previous) {
        has_rebuilt_ = true;
        node = previous != nullptr ? previous->next() : &*graph.begin();
        continue;
      }
      for (const Subgraph& inner : node->subgraphs()) convert(*inner.graph);
      node = node->next();
    }
  }

  /// The fault that converting the node repairs, if it came from the file as `original`.
  std::string_view fault_of(const Node& node, const Signature& original) const {
    if (is_built_by_rule(node)) return "";
    const Signature* imported = onnx_signature(original.op_type, source_opset_);
    if (imported != nullptr && imported->deprecated) return fault::removed_operator.name;
    if (imported != &original) return fault::opset_mismatch.name;
    return target_->missing_kernel(node) ? fault::missing_kernel.name : "";
  }

  void convert(Node& node) {
    const Signature& original = node.signature();
    set_default_axes(node);
    if (versions_.relabel(node) && is_legal(node, *target_)) return;
    ExampleRecorder* examples = context_->log.examples();
    const RecordedExample example(examples, examples != nullptr ? fault_of(node, original) : "", node);
    Builder builder(node, {.lowerings = &built_in_rules(Phase::legalize),
                           .evaluate = evaluate_one,
                           .target_opset = opset_,
                           .assumptions = &context_->settings.assumptions});
    builder.node_name = node.name;
    builder.origin = std::make_shared<const Origin>(Origin{node.origin ? node.origin->source : "", "legalize"});
    const std::vector<Value*> inputs(node.inputs().begin(), node.inputs().end());
    try {
      const Results replacement = versions_.convert(node);
      replacement.values.empty() ? legalize_dtypes(node, original) : replace(node, replacement.values);
    } catch (const Declined& declined) {
      std::string reason;
      if (!apply_rules(node, reason)) {
        blocked_[&node] = original.name + ": " + declined.reason + (reason.empty() ? "" : ", and " + reason);
      }
    }
    has_rebuilt_ = has_rebuilt_ || !std::ranges::equal(inputs, node.inputs());
    for (std::string& sentence : builder.notes) report_->note(std::move(sentence));
  }

  void legalize_dtypes(Node& node, const Signature& original) {
    if (is_legal(node, *target_)) return;
    const Bindings bindings = bindings_of(node);
    const bool is_unchanged = !is_built_by_rule(node) && &node.signature() == &original;
    const bool keeps_dtypes =
        context_->settings.goal == Settings::Goal::preserve || context_->log.skips(fault::missing_kernel);
    // Inputs that disagree in a file are a fault with a repair of its own.
    if (is_unchanged && is_mixed(bindings)) return;
    if (is_unchanged && keeps_dtypes && schema_admits(bindings)) return;
    const bool usable = target_->accepts(node, bindings);
    const std::string what = describe(node, bindings);
    std::string reason;
    const auto cast = [&](Substitution worst) { return !usable && cast_around(node, worst, *target_); };
    const bool may_narrow = context_->assumes("float32_is_enough");
    // The float32 kernel is faster than an exact form in other operators.
    const bool is_float64 = std::ranges::count(bindings, DType::float64, &Binding::dtype) > 0;
    if (cast(may_narrow && is_float64 ? Substitution::lossy : Substitution::widening) || apply_rules(node, reason) ||
        usable || cast(may_narrow ? Substitution::lossy : Substitution::exact)) {
      if (is_unchanged) ++report_->changes["missing_kernel"];
      return;
    }
    const std::string_view remedy = can_cast_around(node, Substitution::lossy, *target_) ? narrowing_advice : "";
    if (!schema_admits(bindings) || is_mixed(bindings)) {
      blocked_[&node] = fmt::format("{}: opset {} does not admit that{}", what, opset_, remedy);
    } else if (opset_ < 7 || is_built_by_rule(node) || (!is_unchanged && ran_as(node, original))) {
      node.origin = Builder::current().origin;
      blocked_[&node] = fmt::format("{}: {} has no kernel for it in opset {}{}", what, target_->name(), opset_, remedy);
    } else {
      report_->note(fmt::format("{} has no CPU kernel for {}; it is left as it is{}.", target_->name(), what, remedy));
    }
  }

  bool ran_as(Node& node, const Signature& original) const {
    const Signature& current = node.signature();
    node.set_signature(original);
    const bool ran = !target_->missing_kernel(node);
    node.set_signature(current);
    return ran;
  }

  bool apply_rules(Node& node, std::string& reason) {
    const Call call = Call::of(node);
    for (const Rule* rule : built_in_rules(Phase::legalize).rooted_at(node.signature().name)) {
      if (const auto results = Builder::current().try_rule(*rule, call, reason)) {
        replace(node, results->values);
        return true;
      }
    }
    return false;
  }

  int opset_;
  int source_opset_ = 0;
  Context* context_;
  const Target* target_;
  Report* report_;
  VersionConverter versions_;
  std::map<const Node*, std::string> blocked_;
  bool has_rebuilt_ = false;
};

bool needs_nothing(const Model& model, int opset, const Target& target) {
  bool is_fine = model.functions.empty();
  walk(*model.graph, [&](const Node& node) {
    if (!is_fine || !is_standard(node)) return;
    const Signature& signature = node.signature();
    is_fine = !signature.deprecated && onnx_signature(signature.op_type, opset) == &signature && is_legal(node, target);
  });
  return is_fine;
}

/// Why the model cannot be converted to `opset`, found on a copy.
std::vector<std::string> failures_in(const Model& model, int opset, const Settings& settings) {
  if (needs_nothing(model, opset, *settings.target)) return {};
  Model copy = clone(model);
  Report unread;
  Context context(settings, unread);
  Legalizer legalizer(opset, context);
  legalizer.run(copy);
  return legalizer.failures();
}

std::optional<int> lowest_working_opset(const Model& model, int first, const Settings& settings) {
  for (int opset = std::max(first, oldest_target_opset); opset <= newest_opset(); ++opset) {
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

void legalize(Model& model, int opset, Context& context) {
  Legalizer legalizer(opset, context);
  legalizer.run(model);
  if (const std::vector<std::string> failures = legalizer.failures(); !failures.empty()) {
    fail(Status::model, "the model cannot be written in opset {}:\n  {}\n{}", opset, fmt::join(failures, "\n  "),
         advice(model, opset, context.settings));
  }
}

int legalize_at_least(Model& model, int opset, Context& context) {
  int chosen = opset;
  if (const std::vector<std::string> failures = failures_in(model, opset, context.settings); !failures.empty()) {
    chosen = lowest_working_opset(model, opset + 1, context.settings).value_or(opset);
    context.report.note(fmt::format("The opset was raised from {} to {} for {}.", opset, chosen, failures.front()));
  }
  legalize(model, chosen, context);
  return chosen;
}

}  // namespace suture

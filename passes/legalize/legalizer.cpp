// Each node gets the first of these that works: it is kept, it moves to the opset's version of its operator, it gets
// wider dtypes, a rule replaces it by others, it gets other dtypes with the same results. What a rule builds is of the
// opset that rules are written in, and is converted likewise. If any of it stays illegal, the next rule is tried.

#include "passes/legalize/legalizer.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/shapes/infer.hpp"
#include "diagnostics/example_recorder.hpp"
#include "ir/dead_code.hpp"
#include "ir/inline_functions.hpp"
#include "ir/placeholder.hpp"
#include "passes/legalize/casts.hpp"
#include "passes/simplify/steps.hpp"
#include "rewrite/builder/builder.hpp"
#include "rewrite/built_in.hpp"
#include "run/evaluate.hpp"

namespace suture {
namespace {

/// Real chains of equivalents are three or four long.
constexpr std::size_t max_trial_depth = 12;
/// The trials that may fail within an outermost one: these, and some more for each node that it built.
constexpr std::int64_t base_fuel = 256;
constexpr std::int64_t fuel_per_node = 32;

bool is_in_default_domain(const Node& node) { return node.is_standard() && node.signature().domain.empty(); }

/// ONNX's checker fails on a MeanVarianceNormalization that leaves its axes at their default.
void set_default_axes(Node& node) {
  if (node.is("MeanVarianceNormalization")) node.set_attribute("axes", node.attribute_or<Ints>("axes", {}));
}

/// A value for each output of the node that is read, and null for the others. Each gets what is known of the type.
std::vector<Value*> values_for(const Node& node, const Vals& results) {
  std::vector<Value*> values(node.outputs().size());
  for (const Value* old : node.outputs()) {
    if (old->uses().empty()) continue;
    if (old->index() >= results.size() || results[old->index()].is_none())
      decline(fmt::format("its equivalent does not give result {}", old->index()));
    Value& value = results[old->index()].as_tensor().value();
    if (contradicts(old->type, value.type))
      decline(fmt::format("its equivalent gives {} in place of {}", value.type, old->type));
    if (value.name.empty() && old->type.is_ranked() && value.producer() != nullptr) value.type = old->type;
    values[old->index()] = &value;
  }
  return values;
}

/// Puts `values` in place of the node, which hands its names on.
void replace(Node& node, const std::vector<Value*>& values) {
  for (Value* old : node.outputs()) {
    Value* value = values[old->index()];
    if (value == nullptr) continue;
    if (value->name.empty()) value->name = old->name;
    old->replace_uses_with(*value);
  }
  node.graph().erase(node);
}

/// Replaces a node by its input, or by its results if those are small and follow from constants.
bool fold_cheaply(Node& node) {
  if (node.is("Identity")) {
    replace(node, {node.input(0)});
    return true;
  }
  Vals results;
  for (Value* output : node.outputs()) {
    const std::optional<Tensor> tensor = Val::of(output).constant();
    if (!tensor) return false;
    results.emplace_back(*tensor);
  }
  if (!node.output().type.contents && !simplification::is_evaluated_rightly(node)) return false;
  replace(node, values_for(node, results));
  return true;
}

/// The same at any size, for a node that reads only constants.
bool fold(Node& node) {
  const auto is_constant = [](const Value* operand) { return operand->constant() != nullptr; };
  if (is_random(node) || !std::ranges::all_of(operands(node), is_constant)) return false;
  if (!simplification::is_evaluated_rightly(node)) return false;
  const auto tensors = evaluate({node.outputs().begin(), node.outputs().end()});
  if (tensors) replace(node, values_for(node, Vals(tensors->begin(), tensors->end())));
  return tensors.has_value();
}

/// Nodes with the same description pose the same problem.
std::string problem_of(const Node& node, const Defect* defect) {
  std::string text = fmt::format("{} {}", node.signature().name, fmt::ptr(defect));
  for (const auto values : {node.inputs(), node.outputs()}) {
    for (const Value* value : values)
      text += value == nullptr ? " -" : fmt::format(" {}{}", value->type, value->constant() != nullptr ? "!" : "");
  }
  for (const auto& [name, value] : node.attributes) {
    if (const auto* integer = std::get_if<std::int64_t>(&value)) text += fmt::format(" {}={}", name, *integer);
    if (const auto* word = std::get_if<std::string>(&value)) text += fmt::format(" {}={}", name, *word);
  }
  for (const Subgraph& inner : node.subgraphs()) text += fmt::format(" {}", inner.graph->node_count());
  return text;
}

/// Removes the dead nodes after `start` and before `end`, and gives the others, with those nested in them.
std::vector<const Node*> live_nodes_between(const Node* start, const Node& end) {
  std::vector<const Node*> live;
  for (Node* next = end.previous(); next != start;) {
    Node& node = *std::exchange(next, next->previous());
    if (is_dead(node)) {
      node.graph().erase(node);
      continue;
    }
    live.push_back(&node);
    for (const Subgraph& inner : node.subgraphs()) {
      remove_dead_code(*inner.graph);
      walk(*inner.graph, [&](const Node& nested) { live.push_back(&nested); });
    }
  }
  return live;
}

}  // namespace

bool is_built_by_rule(const Node& node) { return node.origin != nullptr && !node.origin->rule.empty(); }

std::string stem_of_name(const Node& node) {
  const std::string suffix = "/" + node.signature().op_type;
  const bool is_derived = is_built_by_rule(node) && node.name.ends_with(suffix);
  return node.name.substr(0, node.name.size() - (is_derived ? suffix.size() : 0));
}

Legalizer::Legalizer(int opset, const Target& target, Context& context)
    : opset_(opset), target_(&target), context_(&context), versions_(opset) {}

bool Legalizer::run(Model& model) {
  source_opset_ = model.opsets.contains("") ? model.opsets.at("") : opset_;
  inline_changing_functions(model);
  convert_between(nullptr, model.graph->exit());
  if (has_rebuilt_) remove_dead_code(*model.graph);
  model.opsets[""] = opset_;
  for (Function& function : model.functions) function.opsets[""] = opset_;
  for (std::string& sentence : std::exchange(notes_, {})) context_->report.note(std::move(sentence));
  return has_rebuilt_;
}

/// Types and attributes are known only where a function is called, so it stays only if it is valid for any of them.
void Legalizer::inline_changing_functions(Model& model) {
  const std::size_t count = model.functions.size();
  const auto changes = [&](const Node& node) {
    const std::string& name = node.signature().name;
    const bool may_be_illegal = !target_->local_functions || target_->objection_to(node) ||
                                target_->limits.contains(name) || target_->defects.contains(name);
    if (target_->is_named && may_be_illegal) return true;
    return is_in_default_domain(node) && (node.signature().since_version > opset_ || !versions_.only_relabels(node));
  };
  inline_functions_holding(model, changes, context_->report);
  if (model.functions.size() < count) infer_model(model, {.existing = InferOptions::Existing::refine});
  for (const Function& function : model.functions) {
    walk(*function.body, [&](Node& node) {
      if (is_in_default_domain(node)) versions_.relabel(node);
    });
  }
}

void Legalizer::convert_between(Node* start, Node& end) {
  const auto after = [&](const Node* node) { return node != nullptr ? node->next() : &*end.graph().begin(); };
  for (Node* node = after(start); node != nullptr && node != &end;) {
    Node* previous = node->previous();
    const bool is_open = !blocked_.contains(node) && !settled_.contains(node);
    if ((is_open && convert(*node)) || node->is_erased() || node->previous() != previous) {
      has_rebuilt_ = true;
      node = after(previous);
      continue;
    }
    for (const Subgraph& inner : node->subgraphs()) convert_between(nullptr, inner.graph->exit());
    node = node->next();
  }
}

/// Without a named target, a node of the file is changed only if it cannot run at all.
const Defect* Legalizer::avoided(const Node& node) const {
  return target_->is_named || is_built_by_rule(node) ? target_->avoids(node) : nullptr;
}

bool Legalizer::is_legal(const Node& node) const {
  const bool runs = target_->is_named ? !target_->objection_to(node) : target_->accepts(node, bindings_of(node));
  return runs && avoided(node) == nullptr;
}

/// The fault that converting the node repairs, if it came from the file as `original`.
std::string_view Legalizer::fault_of(const Node& node, const Signature& original) const {
  if (is_built_by_rule(node) || target_->is_named) return "";
  const Signature* imported = onnx_signature(original.op_type, source_opset_);
  if (imported != nullptr && imported->deprecated) return fault::removed_operator.name;
  if (imported != &original) return fault::opset_mismatch.name;
  return target_->missing_kernel(node) ? fault::missing_kernel.name : "";
}

bool Legalizer::convert(Node& node) {
  if (!is_in_default_domain(node) && !target_->is_named) return false;
  const Signature& original = node.signature();
  set_default_axes(node);
  if ((!is_in_default_domain(node) || versions_.relabel(node)) && is_legal(node)) return false;
  ExampleRecorder* examples = context_->log.examples();
  const RecordedExample example(examples, examples != nullptr ? fault_of(node, original) : "", node);
  Builder builder(node, {.lowerings = &equivalences(),
                         .evaluate = evaluate_one,
                         .target_opset = opset_,
                         .assumptions = &context_->settings.assumptions});
  builder.node_name = stem_of_name(node);
  builder.origin = std::make_shared<const Origin>(Origin{node.origin ? node.origin->source : "", "legalize"});
  const std::vector<Value*> inputs(node.inputs().begin(), node.inputs().end());
  bool is_changed = false;
  try {
    if (const Results replacement = is_in_default_domain(node) ? versions_.convert(node) : edited();
        !replacement.values.empty()) {
      replace(node, values_for(node, replacement.values));
    } else if (!is_legal(node)) {
      is_changed = target_->is_named ? suit_named_target(node) : suit_default_target(node, original);
    }
  } catch (const Declined& declined) {
    std::string reason;
    if (!apply_rules(node, nullptr, reason))
      blocked_[&node] = original.name + ": " + declined.reason + (reason.empty() ? "" : ", and " + reason);
  }
  has_rebuilt_ = has_rebuilt_ || !std::ranges::equal(inputs, node.inputs());
  std::ranges::move(builder.notes, std::back_inserter(notes_));
  return is_changed;
}

/// Parsing the shared rules takes time, which most commands can save.
const RuleSet& Legalizer::equivalences() {
  if (target_->rules->all().empty()) return built_in_rules(Phase::legalize);
  if (own_and_shared_.all().empty()) {
    own_and_shared_.add(*target_->rules);
    own_and_shared_.add(built_in_rules(Phase::legalize));
  }
  return own_and_shared_;
}

/// Before the rules are tried, only a wider dtype of the same kind will do.
bool Legalizer::cast_to_suit(Node& node, bool is_last_resort) {
  const Bindings bindings = bindings_of(node);
  if (!is_in_default_domain(node) || target_->accepts(node, bindings)) return false;
  // The float32 kernel is faster than an exact form in other operators.
  const bool is_float64 = std::ranges::count(bindings, DType::float64, &Binding::dtype) > 0;
  if (context_->assumes("float32_is_enough") && (is_last_resort || is_float64))
    return cast_around(node, Substitution::lossy, *target_);
  return cast_around(node, is_last_resort ? Substitution::exact : Substitution::widening, *target_);
}

std::string Legalizer::narrowing_advice(const Node& node) const {
  if (target_->accepts(node, bindings_of(node)) || !can_cast_around(node, Substitution::lossy, *target_)) return "";
  return ". To compute it with fewer digits, pass --assume float32_is_enough, or convert the model with `suture edit "
         "--dtype float32`";
}

bool Legalizer::suit_default_target(Node& node, const Signature& original) {
  const Bindings bindings = bindings_of(node);
  const bool is_unchanged = !is_built_by_rule(node) && &node.signature() == &original;
  const bool keeps_dtypes =
      context_->settings.goal == Settings::Goal::preserve || context_->log.skips(fault::missing_kernel);
  // Inputs that disagree in a file are a fault with a repair of its own.
  if (is_unchanged && is_mixed(bindings)) return false;
  if (is_unchanged && keeps_dtypes && schema_admits(bindings)) return false;
  std::string reason;
  if (target_->accepts(node, bindings)) return apply_rules(node, avoided(node), reason);
  const std::string what = describe(node, bindings);
  if (cast_to_suit(node, false) || apply_rules(node, nullptr, reason) || cast_to_suit(node, true)) {
    if (is_unchanged) ++context_->report.changes["missing_kernel"];
    return true;
  }
  const std::string remedy = narrowing_advice(node);
  if (!schema_admits(bindings) || is_mixed(bindings)) {
    blocked_[&node] = fmt::format("{}: opset {} does not admit that{}", what, opset_, remedy);
  } else if (opset_ < 7 || is_built_by_rule(node) || (!is_unchanged && ran_as(node, original))) {
    node.origin = Builder::current().origin;
    blocked_[&node] = fmt::format("{}: {} has no kernel for it in opset {}{}", what, target_->name, opset_, remedy);
  } else {
    notes_.push_back(fmt::format("{} has no CPU kernel for {}; it is left as it is{}.", target_->name, what, remedy));
  }
  return false;
}

bool Legalizer::suit_named_target(Node& node) {
  std::string reason;
  const std::optional<Objection> objection = target_->objection_to(node);
  if (under_trial_.empty()) outermost_code_ = objection ? objection->code : nullptr;
  if (!objection) {
    if (apply_rules(node, avoided(node), reason)) return true;
    // Nothing is gained by replacing one node that is only avoided by another.
    if (!under_trial_.empty() && outermost_code_ == nullptr) blocked_.try_emplace(&node);
    return false;
  }
  const bool has_replacement = objection->defect != nullptr && objection->defect->replacement != nullptr;
  if (fold_cheaply(node) || (!has_replacement && cast_to_suit(node, false)) ||
      apply_rules(node, objection->defect, reason) || cast_to_suit(node, true) || fold(node)) {
    if (under_trial_.empty()) ++context_->report.changes[std::string(objection->code->name)];
    return true;
  }
  // Folding and the passes over the whole graph may still cure these in the next round, so they fail no trial.
  const bool may_be_cured = objection->code == &fault::target_rank || objection->code == &fault::target_sizes;
  if (may_be_cured && objection->code != outermost_code_) return false;
  blocked_[&node] = objection->text + (reason.empty() ? "" : ", and " + reason) + narrowing_advice(node);
  return false;
}

bool Legalizer::ran_as(Node& node, const Signature& original) const {
  const Signature& current = node.signature();
  node.set_signature(original);
  const bool ran = !target_->missing_kernel(node);
  node.set_signature(current);
  return ran;
}

bool Legalizer::apply_rules(Node& node, const Defect* defect, std::string& reason) {
  std::vector<const Rule*> rules = equivalences().rooted_at(node.signature().name);
  if (defect != nullptr && defect->replacement != nullptr) rules.insert(rules.begin(), defect->replacement.get());
  if (rules.empty()) return false;
  const std::string problem = problem_of(node, defect);
  if (std::ranges::count(under_trial_, problem) > 0 || under_trial_.size() == max_trial_depth) {
    // Even a node that is only avoided fails the trial here, since the detour has gained nothing.
    blocked_.try_emplace(&node);
    return false;
  }
  // One blocked node refuses the model, so the search need not be repeated for each that is like it.
  const bool refuses_model =
      under_trial_.empty() && target_->is_named && (defect == nullptr || defect->kind != Defect::Kind::avoided);
  if (refuses_model && hopeless_.contains(problem)) {
    reason = hopeless_.at(problem);
    return false;
  }
  under_trial_.push_back(problem);
  const bool is_replaced = std::ranges::any_of(rules, [&](const Rule* rule) { return try_rule(*rule, node, reason); });
  under_trial_.pop_back();
  if (!is_replaced && refuses_model) hopeless_.emplace(problem, reason);
  return is_replaced;
}

bool Legalizer::try_rule(const Rule& rule, Node& node, std::string& reason) {
  const bool is_outermost = under_trial_.size() == 1;
  if (!is_outermost && fuel_ <= 0) return false;
  Builder& builder = Builder::current();
  const Builder::Mark mark = builder.mark();
  const std::size_t note_count = notes_.size();
  try {
    const std::optional<Results> results = builder.try_rule(rule, Call::of(node), reason);
    if (!results) return false;
    // It reads the results in place of the node's readers, and so follows them as they are rewritten in turn.
    Node& reader = builder.insert(open_signature("suture::trial"), values_for(node, results->values), 0);
    const auto built = std::ssize(live_nodes_between(mark.previous, reader));
    if (is_outermost) fuel_ = base_fuel + (fuel_per_node * built);
    convert_between(mark.previous, reader);
    const std::vector<const Node*> live = live_nodes_between(mark.previous, reader);
    if (std::ranges::none_of(live, [&](const Node* each) { return blocked_.contains(each); })) {
      settled_.insert(live.begin(), live.end());
      std::vector<Value*> values(reader.inputs().begin(), reader.inputs().end());
      values.resize(node.outputs().size());
      reader.graph().erase(reader);
      replace(node, values);
      return true;
    }
  } catch (Declined& declined) {
    if (reason.empty()) reason = std::move(declined.reason);
  }
  // The subgraphs of what is rolled back are blocked no longer, though their nodes are not marked as erased.
  for (const Node* each = node.previous(); each != mark.previous; each = each->previous()) {
    for (const Subgraph& inner : each->subgraphs())
      walk(*inner.graph, [&](const Node& nested) { blocked_.erase(&nested); });
  }
  builder.roll_back(mark);
  notes_.resize(note_count);
  --fuel_;
  return false;
}

}  // namespace suture

#include "rewrite/builder/builder.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "rewrite/builder/explainer.hpp"
#include "rewrite/builder/torch_call.hpp"
#include "rewrite/built_in.hpp"
#include "rewrite/rule_log.hpp"
#include "support/fail.hpp"

namespace suture {
namespace {

thread_local Builder* current_builder = nullptr;

// Far beyond any real lowering; they stop rules that expand for ever, or exponentially.
constexpr std::size_t max_depth = 64;
constexpr std::size_t max_expansions = 200'000;

/// Rules take a call to be one that PyTorch would run. A damaged file may hold others.
constexpr std::string_view inconsistent = "its arguments do not fit each other";

bool is_special(Val argument) {
  if (argument.is_list()) return std::ranges::any_of(argument.term()->items, is_special);
  return argument.is_complex() || argument.kind() == Val::Kind::record;
}

/// The call that rules exist for: `python::add` for `aten::add.int`, and `aten::view` for `aten::view_copy`.
std::optional<Call> redirected(const Call& call, const RuleSet& rules) {
  const Signature& signature = *call.signature;
  std::optional<Call> other;
  if (is_python_overload(signature) && !rules.rooted_at("python::" + signature.op_type).empty()) {
    other = call;
    other->signature = &open_signature("python", signature.op_type);
  } else if (signature.name.ends_with("_copy") && rules.rooted_at(signature.name).empty()) {
    other = resolve_overload(signature.name.substr(0, signature.name.rfind('_')), call.arguments);
    if (!other || other->signature->outputs.empty() || other->signature->outputs[0].alias == 0) return std::nullopt;
    other->unpacked_count = call.unpacked_count;
    other->declared = call.declared;
  }
  return other;
}

/// A rule may give a number for a Tensor, or a tensor for an int.
Val as_declared(Val result, const Parameter& declared) {
  using enum Parameter::Kind;
  if (declared.is_list || declared.kind == any || declared.kind == string) return result;
  if (declared.kind == tensor) return result.is_number() ? result.as_tensor() : result;
  return result.is_tensor() && result.type().is_tensor() ? result.as_number() : result;
}

[[noreturn]] void fail_to_end(const std::vector<const Rule*>& expanding) {
  std::set<std::string> culprits;
  for (const Rule* rule : expanding) culprits.insert(fmt::format("{} ({})", rule->label(), rule->place));
  fail(Status::usage, "these rules expand without end: {}. Make one of them build something simpler than it matches.",
       fmt::join(culprits, ", "));
}

}  // namespace

Builder::Builder(Node& position, BuildContext context)
    : position_(&position), context_(std::move(context)), outer_(std::exchange(current_builder, this)) {}

Builder::~Builder() { current_builder = outer_; }

Builder& Builder::current() {
  if (current_builder == nullptr) throw std::logic_error("a Val was made outside any rule");
  return *current_builder;
}

void Builder::roll_back(const Mark& mark) {
  while (position_->previous() != mark.previous) graph().erase(*position_->previous());
  notes.resize(mark.notes);
  applied.resize(mark.applied);
}

Node& Builder::insert(const Signature& signature, std::vector<Value*> inputs, std::size_t output_count) {
  Node& node = graph().insert_before(*position_, signature, std::move(inputs), output_count);
  if (!node_name.empty()) node.name = fmt::format("{}/{}", node_name, signature.op_type);
  node.origin = origin;
  return node;
}

std::optional<Results> Builder::try_rule(const Rule& rule, const Call& call, std::string& reason) {
  if (!rule.is_for(*call.signature)) return std::nullopt;
  if (rule.takes == Rule::Takes::plain && std::ranges::any_of(call.arguments, is_special)) return std::nullopt;
  const Mark before = mark();
  try {
    Results results = rule.apply(call);
    if (!results.values.empty()) {
      applied.push_back(&rule);
      log_rule("fired", rule);
      return results;
    }
  } catch (Declined& declined) {
    if (reason.empty()) reason = std::move(declined.reason);
  } catch (const std::length_error&) {
    reason = inconsistent;
  } catch (const std::out_of_range&) {
    reason = inconsistent;
  }
  roll_back(before);
  return std::nullopt;
}

std::string Builder::explain_misses(const Call& call) {
  if (!expanding_.empty() || std::ranges::any_of(call.arguments, is_special)) return "";
  const std::vector<const Rule*>& built_in = built_in_rules(Phase::lower).rooted_at(call.signature->name);
  Explainer explainer;
  BuildContext explaining = context_;
  explaining.explainer = &explainer;
  std::string sentences;
  for (const Rule* rule : context_.lowerings->rooted_at(call.signature->name)) {
    if (!rule->is_local || !rule->is_for(*call.signature) || std::ranges::count(built_in, rule) > 0) continue;
    Miss miss;
    explainer.turn_to(&miss);
    Builder again(*position_, explaining);
    again.expanding_.push_back(rule);
    again.try_rule(*rule, call, miss.reason);
    // Only a function passes over a call without a reason.
    sentences += miss.reason.empty() ? fmt::format("; {} returned None", rule->place)
                                     : fmt::format("; {}: {}", rule->place, miss.reason);
  }
  return sentences;
}

Vals Builder::lower(const Call& call) {
  const RuleSet& rules = *context_.lowerings;
  const Signature& signature = *call.signature;
  if (expanding_.empty()) expansions_ = 0;
  if (expanding_.size() == max_depth || ++expansions_ > max_expansions) fail_to_end(expanding_);

  std::optional<Results> results;
  std::string reason;
  if (const std::optional<Call> other = redirected(call, rules)) results = Results::of(lower(*other));
  for (const auto* candidates : {&rules.rooted_at(signature.name), &rules.rooted_at("*")}) {
    for (auto rule = candidates->begin(); !results && rule != candidates->end(); ++rule) {
      expanding_.push_back(*rule);
      results = try_rule(**rule, call, reason);
      expanding_.pop_back();
    }
  }
  if (!results) {
    if (reason.empty()) {
      reason =
          rules.rooted_at(signature.name).empty()
              ? "no rule lowers it"
              : fmt::format("no rule fits the arguments ({}){}", fmt::join(call.arguments, ", "), explain_misses(call));
    }
    decline(expanding_.empty() || reason.starts_with("it needs ")
                ? reason
                : fmt::format("it needs {}, but {}", signature.name, reason));
  }
  for (std::size_t index = 0; index < std::min(results->values.size(), signature.outputs.size()); ++index) {
    results->values[index] = as_declared(results->values[index], signature.outputs[index]);
  }
  return std::move(results->values);
}

}  // namespace suture

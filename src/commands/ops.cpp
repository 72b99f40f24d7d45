// `suture ops`: what the rules lower, found by asking them.

#include <fmt/ranges.h>

#include <algorithm>
#include <random>
#include <set>

#include "ir/dead_code.hpp"
#include "passes/legalize/legalize.hpp"
#include "passes/targets/catalog.hpp"
#include "rewrite/builder/builder.hpp"
#include "rewrite/builder/torch_call.hpp"
#include "rewrite/built_in.hpp"
#include "support/fail.hpp"
#include "support/spelling.hpp"
#include "suture/show.hpp"

namespace suture {
namespace {

/// Makes up the arguments of a call. A rule may be a C++ function, so the only way to learn what it builds is to try
/// it.
class ArgumentSampler {
 public:
  ArgumentSampler(Graph& graph, unsigned seed) : graph_(&graph), random_(seed), rank_(pick({2, 4, 3, 1, 5})) {}

  Val argument(const Parameter& parameter) {
    using enum Parameter::Kind;
    if (parameter.has_default) return default_argument(parameter);
    if (parameter.optional && pick({0, 1}) == 0) return {};
    if (!parameter.is_list) return item(parameter);
    Vals items(parameter.length > 0 ? parameter.length : pick({1, 2, rank_}));
    for (Val& each : items)
      each =
          parameter.kind == integer && parameter.name.starts_with("dim") ? Val(&each - items.data()) : item(parameter);
    return items;
  }

 private:
  int pick(std::initializer_list<int> choices) { return *(choices.begin() + (random_() % choices.size())); }

  Val item(const Parameter& parameter) {
    using enum Parameter::Kind;
    const auto mentions = [&](std::string_view word) { return parameter.name.find(word) != std::string::npos; };
    switch (parameter.kind) {
      case tensor: {
        const DType usual = mentions("mask") || mentions("condition") ? DType::boolean
                            : mentions("ind") || mentions("offsets")  ? DType::int64
                                                                      : DType::float32;
        const Shape shape(graph_->inputs().empty() ? rank_ : pick({rank_, rank_, 1, 2}), 2);
        return Val::of(&graph_->add_input("", Type::tensor(pick({0, 1, 1, 1}) == 0 ? DType::int64 : usual, shape)));
      }
      case integer: return mentions("size") || mentions("shape") ? 2 : pick({1, 1, 0, 2});
      case number:
      case real: return 1.0;
      case boolean: return false;
      case dtype: return DType::float32;
      default: return {};
    }
  }

  Graph* graph_;
  std::minstd_rand random_;
  int rank_;
};

std::optional<int> lowest_opset_of_call(const Signature& signature, unsigned seed) {
  Model model;
  Graph& graph = *model.graph;
  try {
    Builder builder(graph.exit(), {.lowerings = &built_in_rules(Phase::lower)});
    ArgumentSampler sampler(graph, seed);
    Vals arguments;
    for (const Parameter& parameter : signature.inputs) arguments.push_back(sampler.argument(parameter));
    const std::optional<Call> call = bind_arguments(signature, arguments);
    if (!call) return std::nullopt;
    for (const Val result : builder.lower(*call)) {
      for (const Val each : result.is_list() ? result.elements() : Vals{result}) {
        if (each.is_tensor()) graph.add_output((each.is_complex() ? each.as_real() : each).value());
      }
    }
    remove_dead_code(graph);
    Report ignored;
    const Settings settings({}, onnxruntime_target(), Settings::Goal::standardize);
    Context context(settings, ignored);
    return legalize_at_least(model, oldest_target_opset, context);
  } catch (const Declined&) {
    return std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::vector<const Signature*> lowered_overloads(const std::string& name) {
  std::vector<const Signature*> found;
  for (const Signature* overload : torch_overloads(name)) {
    const bool has_out = std::ranges::any_of(
        overload->inputs, [](const Parameter& each) { return each.is_written && each.keyword_only; });
    const bool has_rule = std::ranges::any_of(built_in_rules(Phase::lower).rooted_at(name),
                                              [&](const Rule* rule) { return rule->is_for(*overload); });
    if (has_rule && !has_out && !is_python_overload(*overload)) found.push_back(overload);
  }
  return found;
}

std::string opset_text(const std::string& name) {
  constexpr unsigned tries = 48;
  const std::vector<const Signature*> overloads = lowered_overloads(name);
  for (unsigned seed = 1; seed <= tries; ++seed) {
    for (const Signature* overload : overloads) {
      if (const std::optional<int> opset = lowest_opset_of_call(*overload, seed * 7919))
        return fmt::format("from opset {}", *opset);
    }
  }
  return "opset depends on the arguments";
}

std::string details(const std::string& name) {
  std::string text;
  for (const Signature* overload : lowered_overloads(name)) {
    std::vector<std::string_view> parameters;
    parameters.reserve(overload->inputs.size());
    for (const Parameter& parameter : overload->inputs) parameters.emplace_back(parameter.name);
    text += fmt::format("    {}({})\n", overload->full_name(), fmt::join(parameters, ", "));
  }
  return text;
}

}  // namespace

std::string supported_operators(const std::string& name) {
  std::set<std::string> all;
  for (const auto& rule : built_in_rules(Phase::lower).all()) {
    const std::string root(split_overload(rule->root).first);
    const bool is_internal =
        root == "*" || root.starts_with("core::") || root.starts_with("python::") || root.starts_with("prim::");
    if (!is_internal) all.insert(root);
  }
  // `aten.add_.Tensor`, as an error message may spell it, is looked up as `add`.
  std::string wanted = name.starts_with("torch.ops.") ? name.substr(std::string_view("torch.ops.").size()) : name;
  if (wanted.starts_with("aten.")) wanted.replace(0, std::string_view("aten.").size(), "aten::");
  wanted = split_overload(wanted).first;
  if (wanted.ends_with('_') && !wanted.ends_with("__")) wanted.pop_back();

  std::string text;
  for (const std::string& each : all) {
    if (each.find(wanted) != std::string::npos)
      text += fmt::format("{:<48} {}\n{}", each, opset_text(each), name.empty() ? "" : details(each));
  }
  if (text.empty()) {
    const std::string nearest =
        suggestion(wanted.find("::") == std::string::npos ? "aten::" + wanted : wanted, {all.begin(), all.end()});
    fail(Status::model, "no built-in rule lowers {}{}\nYou can give one with --rules.", name, nearest);
  }
  return text;
}

}  // namespace suture

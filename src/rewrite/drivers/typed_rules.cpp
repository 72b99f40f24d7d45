#include "rewrite/drivers/typed_rules.hpp"

#include <algorithm>
#include <unordered_set>

#include "analysis/shapes/infer.hpp"
#include "ir/search.hpp"
#include "rewrite/builder/onnx_call.hpp"
#include "rewrite/builder/torch_call.hpp"
#include "support/fail.hpp"

namespace suture {
namespace {

/// Infers the nodes of unknown type that lead to `root`. Each is tried once, which suffices as rules go in order.
void infer_upstream(Node& root, std::unordered_set<const Node*>& tried) {
  const auto is_untyped = [](const Value* value) { return !value->type.is_ranked(); };
  const auto is_open = [&](const Value& value) { return is_untyped(&value) && !tried.contains(value.producer()); };
  for (Node* node : upstream({root.inputs().begin(), root.inputs().end()}, is_open)) {
    tried.insert(node);
    if (std::ranges::all_of(node->outputs(), is_untyped)) infer_node(*node);
  }
}

/// Two names may stand for one size, and a rule may know a size that inference does not. So sizes count as different
/// only if a dynamic one became 1, or if they differ when every symbol has the same value.
bool certainly_differ(Dim old, Dim fresh) {
  if (old == fresh || old.is_constant() || !old.is_named() || !fresh.is_named()) return false;
  if (fresh.is_constant()) return fresh == 1;
  constexpr std::int64_t highly_composite = 5040;
  const auto sampled = [](Dim size) { return size.substitute([](Dim) { return Dim(highly_composite); }).constant(); };
  return sampled(old) && sampled(fresh) && sampled(old) != sampled(fresh);
}

void require_same_sizes(const Rule& rule, const Value& old, Val result) {
  if (!result.is_tensor() || !old.type.shape) return;
  const Type type = result.type();
  const Shape& was = *old.type.shape;
  if (!type.shape || type.shape->size() != was.size() || type.shape == was) return;
  const bool is_permuted = std::ranges::is_permutation(was, *type.shape);
  if (!is_permuted && std::ranges::equal(was, *type.shape, std::not_fn(certainly_differ))) return;
  fail(Status::usage, "{}: the rule {} changes {} from {} to {}. A replacement must keep the dtype and shape.",
       rule.place, rule.label(), old.name.empty() ? "a value" : old.name, old.type, type);
}

}  // namespace

RuleSet with_type_checks(const RuleSet& rules, const Graph& main) {
  const auto tried = std::make_shared<std::unordered_set<const Node*>>();
  RuleSet checked;
  for (const auto& rule : rules.all()) {
    Rule wrapped = *rule;
    wrapped.apply = [rule, tried, &main](const Call& call) {
      // The types in a function depend on the call.
      if (main.encloses(call.node->graph())) infer_upstream(*call.node, *tried);
      Results results = rule->apply(call);
      auto result = results.values.begin();
      const auto check = [&](const Node* root) {
        for (const Value* output : root->outputs()) {
          if (result != results.values.end()) require_same_sizes(*rule, *output, *result++);
        }
      };
      check(call.node);
      std::ranges::for_each(results.other_roots, check);
      return results;
    };
    checked.add(std::move(wrapped));
  }
  return checked;
}

RuleSet expansions_among(const RuleSet& rules) {
  RuleSet expansions;
  for (const auto& rule : rules.all()) {
    const std::string_view name = split_overload(rule->root).first;
    const bool is_custom = name.find("::") != std::string_view::npos && standard_operator(name) == nullptr;
    if (rule->is_local && is_custom && torch_overloads(name).empty()) expansions.add(*rule);
  }
  if (expansions.all().empty()) return expansions;
  const auto keep = [](const Call& call) {
    Vals results;
    for (Value* output : build_placeholder(*call.signature, call.arguments, call.keywords, call.output_count).outputs())
      results.push_back(Val::of(output));
    return Results::of(results.empty() ? Vals(1) : results);
  };
  expansions.add({.root = "*", .apply = keep, .takes = Rule::Takes::anything});
  return expansions;
}

}  // namespace suture

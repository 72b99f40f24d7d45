#include "verify/divergence.hpp"

#include <fmt/ranges.h>

#include "ir/excerpt.hpp"
#include "ir/search.hpp"
#include "rewrite/rule.hpp"

namespace suture::verification {
namespace {

using Names = std::set<std::string>;

/// `prefix` and the first few names; nothing if there are none.
std::string listed(std::string_view prefix, std::span<const std::string> names) {
  constexpr std::size_t most = 8;
  if (names.empty()) return "";
  return fmt::format("{}{}{}", prefix, fmt::join(names.first(std::min(names.size(), most)), ", "),
                     names.size() > most ? ", ..." : "");
}

Piece piece_of(const Graph& graph, const std::string& name, const Names& agreeing) {
  Piece piece{.results = {graph.outputs().begin(), graph.outputs().end()}};
  for (const Node& node : graph) {
    for (Value* value : node.outputs()) {
      if (!name.empty() && value->name == name) piece.results = {value};
    }
  }
  const auto nodes = upstream(piece.results, [&](const Value& value) { return !agreeing.contains(value.name); });
  piece.nodes.assign(nodes.rbegin(), nodes.rend());
  return piece;
}

void visit_nested(const Piece& piece, const std::function<void(const Node&)>& visit) {
  for (const Node* node : piece.nodes) {
    visit(*node);
    for (const Subgraph& inner : node->subgraphs()) walk(*inner.graph, visit);
  }
}

/// Its root, without the overload.
std::string operator_of(const Rule& rule) { return rule.root.substr(0, rule.root.find('.', rule.root.rfind(':') + 1)); }

/// A rule for an operator that the original lacks can only have matched what other rules built, and that is not
/// recorded.
Names untraceable(const RuleSet& rules, const Graph& original) {
  Names present;
  walk(original, [&](const Node& node) { present.insert(node.signature().name); });
  Names found;
  for (const auto& rule : rules.all()) {
    if (!present.contains(operator_of(*rule)))
      found.insert(fmt::format("{} ({}; if it met what another rule built)", rule->label(), rule->place));
  }
  return found;
}

/// Empty if all agree. Adds those before it to `agreeing`.
std::string first_to_differ(const Run& original, const Run& converted, const Comparison& comparison, Names& agreeing) {
  for (const Node& node : *converted.model.graph) {
    // A constant may change without harm, and if it does harm, its reader shows how.
    if (is_literal(node)) continue;
    for (const Value* value : node.outputs()) {
      const std::string& name = value->name;
      if (!original.values.contains(name) || !converted.values.contains(name)) continue;
      const Tensor& expected = original.values.at(name);
      const Tensor& got = converted.values.at(name);
      // Another precision is no fault in itself.
      const bool are_floats =
          is_floating(got.dtype()) && is_floating(expected.dtype()) && got.has_numbers() && expected.has_numbers();
      if (comparison.difference(are_floats ? got.cast(expected.dtype()) : got, expected)) return name;
      agreeing.insert(name);
    }
  }
  return "";
}

}  // namespace

Run::Run(const Model& of, Tensors results, const Tensors& intermediates) : model(of), outputs(std::move(results)) {
  for (const auto& [name, tensor] : intermediates) values.emplace(name, tensor);
}

Divergence::Divergence(const Run& original, const Run& converted, const Comparison& comparison)
    : source_(original.model.graph.get()) {
  Names agreeing;
  value_ = first_to_differ(original, converted, comparison, agreeing);
  original_ = piece_of(*original.model.graph, value_, agreeing);
  converted_ = piece_of(*converted.model.graph, value_, agreeing);
}

Verification::Mismatch Divergence::blame(const RuleSet& user_rules) const {
  // A rule may have left no node behind, so the original's operators count as well as what built the new ones.
  Names operators;
  Names lines;
  visit_nested(original_, [&](const Node& node) {
    const std::string& op = node.signature().name;
    if (!op.starts_with("prim::") && op != "Constant") operators.insert(op);
    if (node.origin && !node.origin->source.empty()) lines.insert(node.origin->source);
  });
  Names builders;
  visit_nested(converted_, [&](const Node& node) {
    if (node.origin && !node.origin->rule.empty() && !operators.contains(node.origin->rule))
      builders.insert(node.origin->rule);
  });
  Names suspects;
  for (const auto& rule : user_rules.all()) {
    const bool has_built = builders.erase(rule->label()) > 0;
    if (has_built || operators.contains(operator_of(*rule))) {
      suspects.insert(fmt::format("{} ({})", rule->label(), rule->place));
    }
  }
  if (suspects.empty()) suspects = untraceable(user_rules, *source_);
  const auto in_order = [](const Names& names) { return std::vector(names.begin(), names.end()); };
  return {value_, in_order(operators), in_order(lines), in_order(builders), in_order(suspects)};
}

std::string Divergence::describe(const Verification::Mismatch& mismatch) const {
  const std::string opening = value_.empty() ? "No value of the same name differs before the outputs."
                                             : fmt::format("The first value to differ is {:?} ({}).", value_,
                                                           converted_.results.front()->producer()->signature().name);
  return opening + listed("\n  from the operators  ", mismatch.operators) +
         listed("\n  at the lines        ", mismatch.lines) +
         listed("\n  by built-in rules   ", mismatch.built_in_rules) +
         listed("\n  by your rules       ", mismatch.user_rules);
}

}  // namespace suture::verification

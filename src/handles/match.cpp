#include <unordered_map>
#include <unordered_set>

#include "handles/reporting.hpp"
#include "handles/validity.hpp"
#include "rewrite/drivers/greedy.hpp"
#include "rewrite/language/text_rule.hpp"
#include "suture/graph/model.hpp"

namespace suture::graph {
namespace {

using detail::State;

/// Maps the parts of a copy of the model to handles of the original.
class Originals {
 public:
  Originals(State& state, ir::Graph& copy) : state_(&state) {
    const auto parts = detail::parts_of(*state.model().graph);
    for (std::size_t index = 0; const detail::Part& copied : detail::parts_of(copy))
      parts_.emplace(copied, parts[index++]);
  }

  /// Empty for a part that a guard built.
  template <class Kind>
  auto operator[](Kind* copy) const {
    const auto found = parts_.find(copy);
    return found != parts_.end() ? std::optional(state_->handle(*std::get<Kind*>(found->second))) : std::nullopt;
  }

 private:
  State* state_;
  std::unordered_map<detail::Part, detail::Part> parts_;
};

Occurrence occurrence_of(const language::Match& found, const Originals& originals) {
  Occurrence occurrence;
  for (ir::Node* node : found.nodes) {
    if (const auto original = originals[node]) occurrence.nodes.push_back(*original);
  }
  for (std::size_t slot = 0; slot < found.names.size(); ++slot) {
    const Term* term = found.values[slot].term();
    const auto original = term != nullptr && !term->size_axis ? originals[term->value] : std::nullopt;
    if (original) occurrence.values.emplace(found.names[slot], *original);
  }
  return occurrence;
}

}  // namespace

std::vector<Occurrence> Model::match(std::string_view pattern) const {
  State& state = State::of(*this);
  Report report;
  return detail::reporting(report, [&] {
    state.types().prepare();
    // Guards may build nodes, so they get a copy.
    const ir::Model copy = state.copy();
    if (state.is_edited) detail::require_well_formed(copy, report);
    const Originals originals(state, *copy.graph);
    std::vector<Occurrence> occurrences;
    std::unordered_set<const ir::Node*> roots;
    const auto record = [&](const language::Match& found) {
      if (roots.insert(found.root.node).second) occurrences.push_back(occurrence_of(found, originals));
      return Vals{};
    };
    RuleSet rules;
    for (Rule& rule : language::compile_pattern(pattern, "pattern", record)) rules.add(std::move(rule));
    const int opset = copy.opset();
    rewrite_greedily(*copy.graph, rules, {.context = {.target_opset = opset}}, report);
    return occurrences;
  });
}

}  // namespace suture::graph

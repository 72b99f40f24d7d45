#include <unordered_map>
#include <unordered_set>

#include "handles/functions.hpp"
#include "handles/reporting.hpp"
#include "handles/validity.hpp"
#include "rewrite/drivers/greedy.hpp"
#include "rewrite/language/text_rule.hpp"
#include "suture/graph/handles.hpp"

namespace suture::graph {
namespace {

using detail::State;

/// Maps the parts of a copy of the model to handles of the original.
class Originals {
 public:
  Originals(State& state, const ir::Model& copy) : state_(&state) {
    const auto parts = detail::parts_of(state.model());
    for (std::size_t index = 0; const detail::Part& copied : detail::parts_of(copy))
      parts_.emplace(copied, parts[index++]);
  }

  /// Empty for a part that a guard built.
  template <class Kind>
  auto operator[](Kind* copy) const {
    const auto found = parts_.find(copy);
    return found != parts_.end() ? std::optional(state_->handle(*std::get<Kind*>(found->second))) : std::nullopt;
  }

  /// The copy of a graph. The values in a function get their types, which a body does not hold, for guards to read.
  ir::Graph& copy_of(ir::Graph& graph) const {
    const bool is_in_function = detail::function_around(state_->model(), graph) != nullptr;
    ir::Graph* found = nullptr;
    for (const auto& [copy, original] : parts_) {
      if (original == detail::Part(&graph)) found = std::get<ir::Graph*>(copy);
      ir::Value* const* value = std::get_if<ir::Value*>(&original);
      if (is_in_function && value != nullptr && &detail::outermost((*value)->graph()) == &detail::outermost(graph))
        std::get<ir::Value*>(copy)->type = state_->types().inferred(**value);
    }
    return *found;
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

std::vector<Occurrence> Graph::match(std::string_view pattern) const {
  State& state = State::of(*this);
  Report report;
  return detail::reporting(report, [&] {
    state.types().prepare();
    // Guards may build nodes, so they get a copy.
    const ir::Model copy = state.copy();
    if (state.is_edited) detail::require_well_formed(copy, report);
    const Originals originals(state, copy);
    std::vector<Occurrence> occurrences;
    std::unordered_set<const ir::Node*> roots;
    const auto record = [&](const language::Match& found) {
      if (roots.insert(found.root.node).second) occurrences.push_back(occurrence_of(found, originals));
      return Vals{};
    };
    RuleSet rules;
    for (Rule& rule : language::compile_pattern(pattern, "pattern", record)) rules.add(std::move(rule));
    const int opset = copy.opset();
    rewrite_greedily(originals.copy_of(state[*this]), rules, {.context = {.target_opset = opset}}, report);
    return occurrences;
  });
}

}  // namespace suture::graph

#include "passes/repair/dead_branches.hpp"

#include <algorithm>

#include "ir/dead_code.hpp"
#include "ir/excerpt.hpp"
#include "ir/placeholder.hpp"
#include "passes/simplify/steps.hpp"
#include "run/session.hpp"

namespace suture {
namespace {

bool is_never_run(const Node& node) {
  for (const Graph* graph = &node.graph(); graph->owner() != nullptr; graph = &graph->owner()->graph()) {
    const Node& owner = *graph->owner();
    if (!owner.is("If") || owner.input(0) == nullptr) continue;
    const auto& condition = owner.input(0)->type.contents;
    if (!condition || condition->size() != 1 || !condition->front().is_constant()) continue;
    if (graph == owner.subgraph(condition->front() == 0 ? "then_branch" : "else_branch")) return true;
  }
  return false;
}

}  // namespace

bool prevents_loading(const Model& model, const Node& nested) {
  const Node* outermost = &nested;
  while (outermost->graph().owner() != nullptr) outermost = outermost->graph().owner();
  const Model part{.graph = excerpt({outermost}, outermost->outputs()).graph, .opsets = model.opsets};
  if (has_placeholders(part)) return false;
  try {
    const Session session(part, Session::Optimize::not_at_all);
    return false;
  } catch (const Error& error) {
    if (error.status() != Status::model) throw;
    return true;
  }
}

bool remove_dead_branches(Model& model, const std::vector<Contradiction>& contradictions, FaultLog& log) {
  const auto found = std::ranges::find_if(contradictions, [&](const Contradiction& each) {
    return is_never_run(*each.node) && prevents_loading(model, *each.node);
  });
  if (found == contradictions.end()) return false;
  log.repair(fault::dead_branch, place_of(*found->node),
             found->message + ". It never runs, but keeps the model from loading");
  simplification::gather_constants(*model.graph);
  simplification::resolve_branches(*model.graph);
  remove_dead_code(*model.graph);
  return true;
}

}  // namespace suture

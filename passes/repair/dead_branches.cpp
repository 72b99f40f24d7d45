#include "passes/repair/dead_branches.hpp"

#include <algorithm>

#include "analysis/shapes/infer.hpp"
#include "ir/dead_code.hpp"
#include "ir/excerpt.hpp"
#include "ir/placeholder.hpp"
#include "passes/simplify/steps.hpp"
#include "run/session.hpp"

namespace suture {
namespace {

/// The side that is never taken, or null.
const Graph* dead_side(const Node& node) {
  if (!node.is("If") || node.input(0) == nullptr) return nullptr;
  const auto& condition = node.input(0)->type.contents;
  if (!condition || condition->size() != 1 || !condition->front().is_constant()) return nullptr;
  return node.subgraph(condition->front() == 0 ? "then_branch" : "else_branch");
}

/// The first in each such side. Inference of the whole model does not report these, since they do not affect results.
std::vector<Contradiction> contradictions_in_dead_sides(const Model& model) {
  std::vector<Contradiction> found;
  walk(*model.graph, [&](const Node& branching) {
    const Graph* side = dead_side(branching);
    const std::size_t count = found.size();
    if (side == nullptr) return;
    walk(*side, [&](Node& node) {
      if (found.size() > count || !node.subgraphs().empty()) return;
      if (auto message = infer_node(node)) found.push_back({&node, *std::move(message)});
    });
  });
  return found;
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

bool remove_dead_branches(Model& model, FaultLog& log) {
  const std::vector<Contradiction> contradictions = contradictions_in_dead_sides(model);
  const auto found = std::ranges::find_if(
      contradictions, [&](const Contradiction& each) { return prevents_loading(model, *each.node); });
  if (found == contradictions.end()) return false;
  log.repair(fault::dead_branch, place_of(*found->node),
             found->message + ". It never runs, but keeps the model from loading");
  simplification::resolve_branches(*model.graph);
  remove_dead_code(*model.graph);
  return true;
}

}  // namespace suture

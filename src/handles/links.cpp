#include "handles/links.hpp"

#include <algorithm>

#include "diagnostics/faults.hpp"
#include "ir/search.hpp"
#include "support/fail.hpp"

namespace suture::graph::detail {
namespace {

bool in_order(const ir::Node* a, const ir::Node* b) { return a->precedes(*b); }

void move_before(ir::Node& position, const std::vector<ir::Node*>& nodes) {
  for (ir::Node* node : nodes) {
    if (position.precedes(*node)) position.graph().move_before(position, *node);
  }
}

/// The node of `value`'s graph that must come after it if `user` is to read it.
ir::Node& anchor_of(ir::Node& user, const ir::Value& value) {
  if (ir::Node* anchor = ancestor_in(value.graph(), user)) return *anchor;
  fail(Status::usage, "{} belongs to {}, and cannot be read from {}. Make it an output of its graph.", value.name,
       place_of(value.graph()), place_of(user.graph()));
}

}  // namespace

bool is_present(const ir::Graph& graph) { return graph.owner() == nullptr || is_present(*graph.owner()); }
bool is_present(const ir::Node& node) { return !node.is_erased(); }

bool is_present(const ir::Value& value) {
  if (value.producer() != nullptr) return is_present(*value.producer());
  return is_present(value.graph()) &&
         (value.is_graph_input() || value.initializer() != nullptr || !value.uses().empty());
}

void make_available(ir::Value& value, ir::Node& user) {
  ir::Node& anchor = anchor_of(user, value);
  const std::vector<ir::Node*> needed = upstream_from(anchor, {&value});
  if (!needed.empty() && needed.front() == &anchor) {
    fail(Status::usage, "{} cannot read {}, which is computed from it: that would make a cycle", place_of(user),
         value.name);
  }
  move_before(anchor, needed);
}

std::vector<Use> make_available_instead(const ir::Value& value, ir::Value& replacement) {
  const auto anchor = [&](const Use& use) { return &anchor_of(*use.user, replacement); };
  const auto first_of = [&](const std::vector<Use>& uses) { return anchor(std::ranges::min(uses, in_order, anchor)); };
  std::vector<Use> uses = value.uses();
  if (uses.empty()) return uses;
  const std::vector<ir::Node*> needed = upstream_from(*first_of(uses), {&replacement});
  std::erase_if(uses, [&](const Use& use) { return std::ranges::binary_search(needed, anchor(use), in_order); });
  if (!uses.empty()) move_before(*first_of(uses), needed);
  return uses;
}

}  // namespace suture::graph::detail

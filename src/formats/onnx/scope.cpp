#include "formats/onnx/scope.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "ir/placeholder.hpp"
#include "ir/sort.hpp"

namespace suture {
namespace {

/// Whether both always have the same value, as when two copies of a graph were merged.
bool are_twins(const Value& a, const Value& b) {
  if (a.constant() != nullptr && b.constant() != nullptr) return *a.constant() == *b.constant();
  const Node* first = a.producer();
  const Node* second = b.producer();
  return first != nullptr && second != nullptr && a.index() == b.index() &&
         &first->signature() == &second->signature() && first->attributes == second->attributes &&
         std::ranges::equal(first->inputs(), second->inputs()) && first->subgraphs().empty() && !is_random(*first);
}

std::string cycle_text(const std::vector<Node*>& cycle) {
  constexpr std::size_t shown = 8;
  std::string text;
  for (std::size_t index = 1; index < std::min(cycle.size(), shown); ++index) text += place_of(*cycle[index]) + ", ";
  if (cycle.size() > shown) text += fmt::format("{} more, ", cycle.size() - shown);
  return text.empty() ? "" : ", through " + text.substr(0, text.size() - 2);
}

}  // namespace

Value* Scope::find_own(std::string_view name) const {
  const auto found = defined_.find(name);
  return found == defined_.end() ? nullptr : found->second;
}

Value* Scope::find(std::string_view name) const {
  Value* own = find_own(name);
  return own != nullptr || outer_ == nullptr ? own : outer_->find(name);
}

Value& Scope::use(std::string_view name) {
  if (Value* value = find(name)) return *value;
  if (const auto found = awaited_.find(name); found != awaited_.end()) return *found->second;
  Value& stand_in = graph_.add_undefined(std::string(name));
  awaited_.emplace(stand_in.name, &stand_in);
  stand_ins_.push_back(&stand_in);
  return stand_in;
}

void Scope::define(Value& value) {
  if (value.name.empty()) return;
  const auto [entry, is_new] = defined_.try_emplace(value.name, &value);
  if (!is_new) {
    redefinitions_.emplace_back(std::exchange(entry->second, &value), &value);
  } else if (const auto awaited = awaited_.find(value.name); awaited != awaited_.end()) {
    awaited->second->replace_uses_with(value);
    if (early_ == nullptr) early_ = &value;
  } else if (value.producer() != nullptr && outer_ != nullptr && outer_->find(value.name) != nullptr) {
    log_.repair(fault::value_assigned_twice, "value " + value.name, "a subgraph assigns a name of the graph around it");
  }
}

void Scope::sort() {
  std::vector<Node*> cycle = sort_nodes(graph_);
  if (cycle.empty()) {
    log_.repair(fault::unsorted_nodes, place_of(graph_), fmt::format("{} is read before it is computed", early_->name));
    return;
  }
  log_.refuse(fault::cycle, place_of(*cycle.front()),
              fmt::format("it reads its own result{}. Which link of this cycle is wrong cannot be told; export the "
                          "model again.",
                          cycle_text(cycle)));
  // Cutting every link that leads forward lets the search for other faults go on.
  for (Node& node : graph_) {
    for (Value* output : node.outputs()) {
      for (const Use use : std::vector(output->uses())) {
        const Node* user = ancestor_in(graph_, *use.user);
        if (!node.precedes(*user)) use.user->set_input(use.index, &graph_.add_undefined(output->name));
      }
    }
  }
}

void Scope::finish() {
  // Running the nodes in the order given is the one reading that loses no result, if each is read before it is
  // replaced.
  for (const auto& [earlier, later] : redefinitions_) {
    const std::string place = "value " + later->name;
    if (are_twins(*earlier, *later)) {
      log_.repair(fault::value_assigned_twice, place, "it is defined twice, in the same way");
    } else if (early_ == nullptr && !earlier->uses().empty() && later->producer() != nullptr) {
      log_.repair(fault::value_assigned_twice, place, fmt::format("{} assigns it again", place_of(*later->producer())));
      log_.report().note(
          "Assumed that a name which is assigned twice means the latest value, as in an in-place layer.");
    } else {
      log_.refuse(fault::value_assigned_twice, place,
                  "it is defined twice, and which one its readers mean cannot be told. Rename one of them.");
    }
  }
  if (early_ != nullptr) sort();
  for (Value* stand_in : stand_ins_) {
    if (stand_in->uses().empty()) continue;
    if (outer_ != nullptr) {
      stand_in->replace_uses_with(outer_->use(stand_in->name));
    } else {
      log_.refuse(fault::dangling_input, place_of(*stand_in->uses().front().user),
                  fmt::format("it reads {}, which nothing defines. A node or weight was lost; export the model again.",
                              stand_in->name));
    }
  }
}

}  // namespace suture

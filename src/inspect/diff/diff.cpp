// Derives the difference from a matching of the two models.

#include "suture/diff.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <boost/pending/disjoint_sets.hpp>
#include <cmath>
#include <set>
#include <unordered_set>

#include "inspect/diff/interface.hpp"
#include "ir/text.hpp"
#include "pipeline/files.hpp"
#include "pipeline/stage.hpp"

namespace suture {
namespace {

using namespace diffing;

std::string describe(const Tensor& tensor) {
  return is_small(tensor) ? fmt::format("{} {}", tensor.type(), to_text(tensor)) : format_as(tensor.type());
}

std::string how_far_apart(const Tensor& a, const Tensor& b) {
  if (a.shape() != b.shape() || !a.has_numbers() || !b.has_numbers()) return "";
  const Reals first = a.reals();
  const Reals second = b.reals();
  std::size_t count = 0;
  double largest = 0;
  for (std::size_t index = 0; index < first.size(); ++index) {
    if (first[index] == second[index] || (std::isnan(first[index]) && std::isnan(second[index]))) continue;
    const double distance = std::abs(first[index] - second[index]);
    largest = std::isnan(distance) ? HUGE_VAL : std::max(largest, distance);
    ++count;
  }
  if (count == 0) return a.dtype() == b.dtype() ? "only in their last bits, or the signs of zeros" : "";
  return fmt::format("{} of {} elements differ, by at most {:.3g}", count, first.size(), largest);
}

class Comparer {
 public:
  Comparer(const Both<Structure>& models, Partners partners)
      : models_(models), partners_(std::move(partners)), sets_(partners_[0].size() + partners_[1].size()) {
    for (const int side : {0, 1}) {
      for (const Vertex& vertex : models[side].vertices) {
        const Id id = is_changed_[side].size();
        // A scope is not listed, so it is new only with its owner, which is its last user.
        const bool is_scope = vertex.node == nullptr && !models[side].captions.contains(id);
        is_changed_[side].push_back(partners_[side][id] == none &&
                                    (!is_scope || partners_[side][vertex.users.back()] == none));
      }
      // Changes of the inputs and outputs are reported with the interface.
      for (const auto* ports : {&models[side].inputs, &models[side].outputs}) {
        for (const Id id : *ports) is_changed_[side][id] = false;
      }
    }
    for (Id a = 0; a < partners_[0].size(); ++a) {
      if (partners_[0][a] != none) compare_operands(a, partners_[0][a]);
    }
  }

  std::vector<Difference::Region> regions() {
    for (const int side : {0, 1}) {
      for (Id id = 0; id < partners_[side].size(); ++id) {
        for (const Operand& operand : models_[side].vertices[id].operands) {
          if (is_changed_[side][id] && is_new(side, operand)) unite(side, id, side, operand.vertex);
        }
      }
    }
    std::vector<Difference::Region> regions;
    std::unordered_map<std::size_t, std::size_t> positions;
    for (const int side : {0, 1}) {
      for (Id id = 0; id < partners_[side].size(); ++id) {
        const Node* node = models_[side].vertices[id].node;
        if (!is_changed_[side][id] || (node == nullptr && !models_[side].captions.contains(id))) continue;
        const auto [position, is_first] = positions.try_emplace(sets_.find_set(key(side, id)), regions.size());
        Difference::Region& region = is_first ? regions.emplace_back() : regions[position->second];
        (side == 0 ? region.removed : region.added).push_back(listed(side, id));
      }
    }
    return regions;
  }

  std::vector<Difference::Change> weights() const {
    std::vector<Difference::Change> changes;
    Both<std::unordered_set<Id>> told;
    for (const auto& [first, second] : changed_weights_) {
      const Weight& a = models_[0].weights[first];
      const Weight& b = models_[1].weights[second];
      changes.push_back({a.value->name, describe(*a.tensor), describe(*b.tensor), how_far_apart(*a.tensor, *b.tensor)});
      told[0].insert(a.content);
      told[1].insert(b.content);
    }
    for (const int side : {0, 1}) {
      for (const Weight& other : models_[1 - side].weights) told[side].insert(other.content);
      for (const Weight& weight : models_[side].weights) {
        const bool is_shown_in_region = is_small(*weight.tensor) && !weight.value->uses().empty();
        if (is_shown_in_region || !told[side].insert(weight.content).second) continue;
        Difference::Change& change = changes.emplace_back(Difference::Change{weight.value->name});
        (side == 0 ? change.before : change.after) = describe(*weight.tensor);
      }
    }
    return changes;
  }

  /// The weights that a caller can override in only one of the models.
  std::vector<Difference::Change> overridable() const {
    std::vector<Difference::Change> changes;
    changes.reserve(moved_weights_.size());
    for (const auto& [name, was_input] : moved_weights_)
      changes.push_back(
          {"weight " + name, was_input ? "an input too" : "no input", was_input ? "no input" : "an input too"});
    return changes;
  }

 private:
  std::size_t key(int side, Id id) const { return side == 0 ? id : partners_[0].size() + id; }
  void unite(int side, Id id, int other_side, Id other) { sets_.union_set(key(side, id), key(other_side, other)); }

  /// Whether it comes from a node that the other model lacks.
  bool is_new(int side, const Operand& operand) const {
    return operand.vertex != none && partners_[side][operand.vertex] == none && is_changed_[side][operand.vertex];
  }

  void compare_operands(Id a, Id b) {
    for (std::size_t index = 0; index < models_[0].vertices[a].operands.size(); ++index) {
      const Operand& first = models_[0].vertices[a].operands[index];
      const Operand& second = models_[1].vertices[b].operands[index];
      if (first.is_weight() && second.is_weight()) {
        if (models_[0].weights[first.index].content != models_[1].weights[second.index].content)
          changed_weights_.emplace(first.index, second.index);
        const Value& old = *models_[0].weights[first.index].value;
        if (old.is_graph_input() != models_[1].weights[second.index].value->is_graph_input())
          moved_weights_.emplace(old.name, old.is_graph_input());
      } else if (is_new(0, first) && is_new(1, second)) {
        unite(0, first.vertex, 1, second.vertex);
      } else if (!is_new(0, first) && !is_new(1, second) && !correspond(first, second)) {
        is_changed_[0][a] = is_changed_[1][b] = true;
        unite(0, a, 1, b);
      }
    }
  }

  bool correspond(const Operand& first, const Operand& second) const {
    if (first.index != second.index || (first.vertex == none) != (second.vertex == none)) return false;
    return first.vertex == none || partners_[0][first.vertex] == second.vertex;
  }

  Difference::Node listed(int side, Id id) const {
    if (const Node* node = models_[side].vertices[id].node) return {node->signature().name, to_text(*node)};
    const std::string& caption = models_[side].captions.at(id);
    return {caption.substr(0, caption.find(' ')), caption};
  }

  const Both<Structure>& models_;
  Partners partners_;
  /// Those without a partner, and those whose partner has other operands.
  Both<std::vector<bool>> is_changed_;
  boost::disjoint_sets_with_storage<> sets_;
  std::set<std::pair<Id, Id>> changed_weights_;
  std::map<std::string, bool> moved_weights_;
};

std::vector<Difference::Count> count_operators(const Both<Structure>& models) {
  std::map<std::string_view, Both<std::size_t>> counts;
  for (const int side : {0, 1}) {
    for (const Vertex& vertex : models[side].vertices) {
      if (vertex.node != nullptr) ++counts[vertex.node->signature().name][side];
    }
  }
  std::vector<Difference::Count> changed;
  for (const auto& [name, count] : counts) {
    if (count[0] != count[1]) changed.push_back({std::string(name), count[0], count[1]});
  }
  return changed;
}

}  // namespace

Difference diff(const std::string& before, const std::string& after) {
  const Both<Model> models{read_typed(before), read_typed(after)};
  const Stage stage("compare");
  Catalog catalog;
  const Both<Structure> structures{structure_of(models[0], catalog), structure_of(models[1], catalog)};
  Difference difference{.operators = count_operators(structures)};
  Comparer comparer(structures, match(structures, compare_interfaces(models, structures, difference)));
  difference.regions = comparer.regions();
  difference.weights = comparer.weights();
  // Where their number has changed, the interface has said so in one line.
  if (difference.interface.empty()) difference.interface = comparer.overridable();
  return difference;
}

}  // namespace suture

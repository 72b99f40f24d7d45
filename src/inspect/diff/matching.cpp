// As a diff of lines does, this first pairs what is unique in both models, and grows those pairs along the edges until
// they meet a change. What is left between two changes is then paired by similarity.

#include "inspect/diff/matching.hpp"

#include <algorithm>
#include <boost/container_hash/hash.hpp>
#include <deque>
#include <map>
#include <numeric>

namespace suture::diffing {
namespace {

/// A hash of each vertex; 0 for one that is not to be paired by it.
using Keys = std::vector<std::size_t>;

/// Hashes each vertex together with everything that it is computed from.
Keys histories(const Structure& model, Keys of_ports) {
  Keys keys = std::move(of_ports);
  for (Id id = 0; id < keys.size(); ++id) {
    boost::hash_combine(keys[id], model.vertices[id].label);
    for (const Operand& operand : model.vertices[id].operands) {
      boost::hash_combine(keys[id], operand.vertex != none ? keys[operand.vertex] : 0);
      boost::hash_combine(keys[id], operand.is_weight() ? model.weights[operand.index].content : operand.index);
    }
  }
  return keys;
}

/// Hashes each vertex together with the operands that `describe` accepts, if there are any.
template <class Describe>
Keys surroundings(const Structure& model, Describe describe) {
  Keys keys;
  for (const Vertex& vertex : model.vertices) {
    std::size_t key = vertex.label;
    bool is_telling = false;
    for (const Operand& operand : vertex.operands) {
      const Id description = describe(operand);
      boost::hash_combine(key, description);
      is_telling |= description != none;
    }
    keys.push_back(is_telling ? key : 0);
  }
  return keys;
}

Keys with_weights(const Structure& model) {
  return surroundings(model, [&](const Operand& operand) {
    const Weight* weight = operand.is_weight() ? &model.weights[operand.index] : nullptr;
    // A scalar is too common to tell where its node belongs.
    return weight != nullptr && weight->tensor->element_count() > 1 ? weight->content : none;
  });
}

Keys with_producers(const Structure& model) {
  return surroundings(model, [&](const Operand& operand) {
    return operand.vertex != none ? model.vertices[operand.vertex].label : none;
  });
}

/// A layer whose weight was folded still follows the same operator.
Keys with_first_producer(const Structure& model) {
  Keys keys;
  for (const Vertex& vertex : model.vertices) {
    const Id first = vertex.operands.empty() ? none : vertex.operands.front().vertex;
    keys.push_back(first == none ? 0 : boost::hash_value(std::pair(vertex.label, model.vertices[first].label)));
  }
  return keys;
}

class Matcher {
 public:
  Matcher(const Both<Structure>& models, const std::vector<Both<Id>>& ports) : models_(models) {
    Both<Keys> seeds;
    for (const int side : {0, 1}) {
      partners[side].assign(models[side].vertices.size(), none);
      is_port_[side].resize(partners[side].size());
      seeds[side].resize(partners[side].size());
      for (const auto* ids : {&models[side].inputs, &models[side].outputs}) {
        for (const Id id : *ids) is_port_[side][id] = true;
      }
      for (std::size_t port = 0; port < ports.size(); ++port) seeds[side][ports[port][side]] = port + 1;
    }
    for (const auto& [a, b] : ports) link(a, b);
    const Both<Keys> history{histories(models[0], seeds[0]), histories(models[1], seeds[1])};
    pair_unique(history);
    pair_unique({with_weights(models[0]), with_weights(models[1])});
    grow();
    // From the end, since only their users tell two computations of the same thing apart.
    pair_in_order(history, true);
    for (const auto keys_of : {with_producers, with_first_producer})
      pair_in_order({keys_of(models[0]), keys_of(models[1])}, false);
  }

  Partners partners;

 private:
  const Vertex& vertex(int side, Id id) const { return models_[side].vertices[id]; }
  bool is_free(int side, Id id) const { return id != none && partners[side][id] == none && !is_port_[side][id]; }

  void link(Id a, Id b) {
    partners[0][a] = b;
    partners[1][b] = a;
    upstream_.push_back(a);
    downstream_.push_back(a);
  }

  void try_to_link(Id a, Id b) {
    if (is_free(0, a) && is_free(1, b) && vertex(0, a).label == vertex(1, b).label) link(a, b);
  }

  /// Operands have an order and users have none, so going upstream is surer, and comes first.
  void grow() {
    while (!upstream_.empty() || !downstream_.empty()) {
      std::deque<Id>& work = upstream_.empty() ? downstream_ : upstream_;
      const Id a = work.front();
      work.pop_front();
      &work == &upstream_ ? pair_operands(a, partners[0][a]) : pair_users({a, partners[0][a]});
    }
  }

  void pair_operands(Id a, Id b) {
    const std::vector<Operand>& first = vertex(0, a).operands;
    const std::vector<Operand>& second = vertex(1, b).operands;
    for (std::size_t index = 0; index < first.size(); ++index) try_to_link(first[index].vertex, second[index].vertex);
  }

  void pair_users(const Both<Id>& ids) {
    std::map<Id, Both<std::vector<Id>>> by_label;
    for (const int side : {0, 1}) {
      for (const Id user : vertex(side, ids[side]).users) {
        if (!is_free(side, user)) continue;
        std::vector<Id>& alike = by_label[vertex(side, user).label][side];
        if (alike.empty() || alike.back() != user) alike.push_back(user);
      }
    }
    for (const auto& [label, users] : by_label) {
      if (users[0].size() == 1 && users[1].size() == 1) link(users[0][0], users[1][0]);
    }
  }

  /// The free vertices of one model, sorted by their keys, and then as they stand in it.
  std::vector<std::pair<std::size_t, Id>> sorted(int side, const Keys& keys) const {
    std::vector<std::pair<std::size_t, Id>> entries;
    for (Id id = 0; id < keys.size(); ++id) {
      if (keys[id] != 0 && is_free(side, id)) entries.emplace_back(keys[id], id);
    }
    std::ranges::sort(entries);
    return entries;
  }

  void pair_unique(const Both<Keys>& keys) {
    const std::array entries{sorted(0, keys[0]), sorted(1, keys[1])};
    for (const auto& [key, a] : entries[0]) {
      const auto with_key = [&](int side) {
        return std::ranges::equal_range(entries[side], key, {}, &std::pair<std::size_t, Id>::first);
      };
      if (with_key(0).size() == 1 && with_key(1).size() == 1) try_to_link(a, with_key(1).front().second);
    }
  }

  /// Pairs each free vertex with the first free one that has its key, and grows that pair before going on.
  void pair_in_order(const Both<Keys>& keys, bool is_from_end) {
    const auto in_order = [&](int side) {
      std::vector<Id> ids(keys[side].size());
      std::iota(ids.begin(), ids.end(), 0);
      std::erase_if(ids, [&](Id id) { return keys[side][id] == 0 || !is_free(side, id); });
      if (is_from_end) std::ranges::reverse(ids);
      return ids;
    };
    std::unordered_map<std::size_t, std::vector<Id>> stacks;
    const std::vector<Id> second = in_order(1);
    for (auto b = second.rbegin(); b != second.rend(); ++b) stacks[keys[1][*b]].push_back(*b);
    for (const Id a : in_order(0)) {
      std::vector<Id>& candidates = stacks[keys[0][a]];
      while (!candidates.empty() && !is_free(1, candidates.back())) candidates.pop_back();
      if (!candidates.empty()) try_to_link(a, candidates.back());
      grow();
    }
  }

  const Both<Structure>& models_;
  Both<std::vector<bool>> is_port_;
  /// Vertices of the first model whose pairs are yet to grow.
  std::deque<Id> upstream_;
  std::deque<Id> downstream_;
};

}  // namespace

Partners match(const Both<Structure>& models, const std::vector<Both<Id>>& ports) {
  return Matcher(models, ports).partners;
}

}  // namespace suture::diffing

#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "ir/model.hpp"

// Searches of a graph. Each takes time in proportion to what it visits, and none recurses.
namespace suture {

/// The outcome of a depth-first search.
template <class Vertex>
struct Reached {
  /// Everything reached, the starts too. Each comes after its successors, unless they share a cycle.
  std::vector<Vertex*> order;
  /// The first cycle found, if any. Each vertex in it leads to the next.
  std::vector<Vertex*> cycle;
};

/// The search on plain addresses, which keeps Boost.Graph out of this header.
Reached<void> search_addresses(const std::vector<void*>& starts,
                               const std::function<std::vector<void*>(void*)>& successors);

/// Searches anything that is known by its address: nodes, values, functions. `successors(Vertex&)` returns a range of
/// pointers, and is called once for each vertex that is reached. Null pointers are skipped, in `starts` too.
template <class Vertex, class Successors>
Reached<Vertex> depth_first(const std::vector<Vertex*>& starts, const Successors& successors) {
  const auto untyped = [](const auto& vertices) {
    std::vector<void*> addresses;
    // NOLINTNEXTLINE(performance-inefficient-vector-operation): a range need not know its size
    for (const Vertex* vertex : vertices) addresses.push_back(const_cast<std::remove_const_t<Vertex>*>(vertex));
    return addresses;
  };
  const auto typed = [](void* address) { return static_cast<Vertex*>(address); };
  const Reached<void> found =
      search_addresses(untyped(starts), [&](void* address) { return untyped(successors(*typed(address))); });
  Reached<Vertex> reached;
  std::ranges::transform(found.order, std::back_inserter(reached.order), typed);
  std::ranges::transform(found.cycle, std::back_inserter(reached.cycle), typed);
  return reached;
}

/// The nodes of its own graph whose results `node` reads or captures. May hold repeats.
std::vector<Node*> producers_in_graph(const Node& node);
/// The nodes that `values` are computed from, each after those whose results it reads. The search passes from a value
/// to its producer only if `follows` holds for the value, which is asked only of values that have a producer.
std::vector<Node*> upstream(const std::vector<Value*>& values, const std::function<bool(const Value&)>& follows);
/// The nodes that `values` are computed from, among `first` and the later nodes of its graph, in the graph's order.
std::vector<Node*> upstream_from(const Node& first, const std::vector<Value*>& values);
/// `start` and the nodes of its graph that depend on it. The search neither returns nor passes a node that fails
/// `follows`.
std::vector<Node*> downstream(Node& start, const std::function<bool(const Node&)>& follows);
/// `centre` and the nodes of its graph that are at most `depth` steps upstream or downstream of it. May hold repeats.
std::vector<Node*> neighbourhood(Node& centre, int depth);

/// The functions that the main graph calls, directly or through others.
std::vector<const Function*> called_functions(const Model& model);
/// The functions that hold a node for which `holds` is true, and those that call them, directly or through others.
std::vector<const Function*> functions_holding(const Model& model, const std::function<bool(const Node&)>& holds);

}  // namespace suture

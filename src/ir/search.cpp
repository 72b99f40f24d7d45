#include "ir/search.hpp"

#include <boost/graph/breadth_first_search.hpp>
#include <boost/graph/depth_first_search.hpp>
#include <boost/iterator/counting_iterator.hpp>
#include <boost/unordered/unordered_flat_map.hpp>

namespace suture {
namespace {

/// Presents a successor function to Boost.Graph as an incidence graph. The edges of a vertex are listed when a search
/// first asks for them, so the part of the graph that is never reached costs nothing.
struct LazyGraph {
  using vertex_descriptor = void*;
  /// An index into `edges`.
  using edge_descriptor = std::size_t;
  using out_edge_iterator = boost::counting_iterator<std::size_t>;
  using degree_size_type = std::size_t;
  using directed_category = boost::directed_tag;
  using edge_parallel_category = boost::allow_parallel_edge_tag;
  using traversal_category = boost::incidence_graph_tag;

  std::function<std::vector<void*>(void*)> successors;
  mutable std::vector<std::pair<void*, void*>> edges;
};

void* source(std::size_t edge, const LazyGraph& graph) { return graph.edges[edge].first; }
void* target(std::size_t edge, const LazyGraph& graph) { return graph.edges[edge].second; }
[[maybe_unused]] std::size_t out_degree(void* vertex, const LazyGraph& graph) {
  return graph.successors(vertex).size();
}

std::pair<LazyGraph::out_edge_iterator, LazyGraph::out_edge_iterator> out_edges(void* vertex, const LazyGraph& graph) {
  const std::size_t first = graph.edges.size();
  for (void* next : graph.successors(vertex)) {
    if (next != nullptr) graph.edges.emplace_back(vertex, next);
  }
  return {first, graph.edges.size()};
}

using Colors = boost::unordered_flat_map<void*, boost::default_color_type>;

struct Recorder : boost::default_dfs_visitor {
  Reached<void>* reached;
  std::vector<void*> path;

  void discover_vertex(void* vertex, const LazyGraph& /*graph*/) { path.push_back(vertex); }
  void back_edge(std::size_t edge, const LazyGraph& graph) {
    if (reached->cycle.empty()) reached->cycle.assign(std::ranges::find(path, target(edge, graph)), path.end());
  }
  void finish_vertex(void* vertex, const LazyGraph& /*graph*/) {
    path.pop_back();
    if (vertex != nullptr) reached->order.push_back(vertex);
  }
};

std::vector<Node*> producers(const std::vector<Value*>& values, const std::function<bool(const Value&)>& follows) {
  std::vector<Node*> found;
  for (const Value* value : values) {
    if (value != nullptr && value->producer() != nullptr && follows(*value)) found.push_back(value->producer());
  }
  return found;
}

/// A use in a nested graph counts as one by the node that holds that graph.
std::vector<Node*> users_in_graph(const Node& node) {
  std::vector<Node*> found;
  for (const Value* output : node.outputs()) {
    for (const Use& use : output->uses()) found.push_back(ancestor_in(node.graph(), *use.user));
  }
  std::erase_if(found, [](const Node* user) { return user == nullptr || user->is_exit(); });
  return found;
}

std::vector<const Function*> callees(const Model& model, const Graph& body) {
  std::vector<const Function*> found;
  walk(body, [&](const Node& node) { found.push_back(model.function_called_by(node)); });
  std::erase(found, nullptr);
  return found;
}

}  // namespace

Reached<void> search_addresses(const std::vector<void*>& starts,
                               const std::function<std::vector<void*>(void*)>& successors) {
  // Null stands for a root that leads to all the starts.
  const LazyGraph graph{[&](void* vertex) { return vertex == nullptr ? starts : successors(vertex); }};
  Reached<void> reached;
  Colors colors;
  boost::depth_first_visit(graph, nullptr, Recorder{{}, &reached}, boost::make_assoc_property_map(colors));
  return reached;
}

std::vector<Node*> producers_in_graph(const Node& node) {
  return producers(operands(node), [&](const Value& value) { return &value.graph() == &node.graph(); });
}

std::vector<Node*> upstream(const std::vector<Value*>& values, const std::function<bool(const Value&)>& follows) {
  const auto sources = [&](const Node& node) { return producers(operands(node), follows); };
  return depth_first(producers(values, follows), sources).order;
}

std::vector<Node*> upstream_from(const Node& first, const std::vector<Value*>& values) {
  std::vector<Node*> nodes = upstream(values, [&](const Value& value) {
    return &value.graph() == &first.graph() && !value.producer()->precedes(first);
  });
  std::ranges::sort(nodes, [](const Node* a, const Node* b) { return a->precedes(*b); });
  return nodes;
}

std::vector<Node*> downstream(Node& start, const std::function<bool(const Node&)>& follows) {
  const auto followed = [&](std::vector<Node*> nodes) {
    std::erase_if(nodes, [&](const Node* node) { return !follows(*node); });
    return nodes;
  };
  return depth_first(followed({&start}), [&](const Node& node) { return followed(users_in_graph(node)); }).order;
}

std::vector<Node*> neighbourhood(Node& centre, int depth) {
  std::vector<Node*> found;
  for (const auto neighbours : {producers_in_graph, users_in_graph}) {
    boost::unordered_flat_map<void*, int> distances;
    const LazyGraph graph{[&](void* vertex) {
      found.push_back(static_cast<Node*>(vertex));
      const std::vector<Node*> next = distances[vertex] < depth ? neighbours(*found.back()) : std::vector<Node*>();
      return std::vector<void*>(next.begin(), next.end());
    }};
    const auto measure = boost::record_distances(boost::make_assoc_property_map(distances), boost::on_tree_edge());
    boost::queue<void*> queue;
    Colors colors;
    boost::breadth_first_visit(graph, &centre, queue, boost::make_bfs_visitor(measure),
                               boost::make_assoc_property_map(colors));
  }
  return found;
}

std::vector<const Function*> called_functions(const Model& model) {
  if (model.functions.empty()) return {};
  const auto called_by = [&](const Function& function) { return callees(model, *function.body); };
  return depth_first(callees(model, *model.graph), called_by).order;
}

std::vector<const Function*> functions_holding(const Model& model, const std::function<bool(const Node&)>& holds) {
  std::vector<const Function*> holders;
  boost::unordered_flat_map<const Function*, std::vector<const Function*>> callers;
  for (const Function& function : model.functions) {
    for (const Function* callee : callees(model, *function.body)) callers[callee].push_back(&function);
    walk(*function.body, [&](const Node& node) {
      if (holds(node)) holders.push_back(&function);
    });
  }
  return depth_first(holders, [&](const Function& function) { return callers[&function]; }).order;
}

}  // namespace suture

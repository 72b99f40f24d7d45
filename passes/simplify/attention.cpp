// Finds attention that is written out in plain operators. Runtimes fuse it by matching its nodes one for one, in the
// order that exporters write them, so a shorter form of the same computation would run slower.
#include <algorithm>
#include <iterator>
#include <vector>

#include "ir/ops/traits.hpp"
#include "passes/simplify/steps.hpp"

namespace suture::simplification {
namespace {

using Nodes = std::vector<Node*>;

/// No runtime looks for a longer path, or for a mask of more nodes.
constexpr std::size_t max_nodes = 16;

/// Skips the nodes that runtimes remove before they match.
const Value* source_of(const Value* value) {
  const auto is_idle = [](const Node& node) {
    const bool keeps_dtype = node.input(0) && node.input(0)->type.dtype == node.output().type.dtype;
    return node.is("Identity") || node.is("Dropout") || (node.is("Cast") && keeps_dtype);
  };
  while (value && value->producer() && is_idle(*value->producer())) value = value->producer()->input(0);
  return value;
}

Node* producer_of(const Value* value) { return source_of(value) ? source_of(value)->producer() : nullptr; }
bool is_weight(const Value* value) { return source_of(value) && source_of(value)->constant(); }
bool is_scale(const Value* value) { return value && value->type.shape && element_count(*value->type.shape) == 1; }
bool is_product(const Node& node) { return node.is("MatMul") || node.is("Gemm"); }

/// The node before one that only rearranges, scales or shifts a tensor, or appends it to a cache. Null for any other.
Node* step_back(const Node& node) {
  if (has_trait(node, trait::reshapes) || node.is("Transpose") || node.is("Split")) return producer_of(node.input(0));
  if (node.is("Concat")) return node.inputs().size() == 2 ? producer_of(node.input(1)) : nullptr;
  if (!has_trait(node, trait::arithmetic)) return nullptr;
  for (std::size_t side = 0; side < 2; ++side) {
    if (is_weight(node.input(side)) || is_scale(node.input(side))) return producer_of(node.input(1 - side));
  }
  return nullptr;
}

/// Adds the nodes from `value` back to a matrix product, and returns that. Null if there is no such path.
Node* add_path_to_product(const Value* value, Nodes& nodes) {
  Node* node = producer_of(value);
  for (std::size_t length = 0; node && length < max_nodes; ++length, node = step_back(*node)) {
    nodes.push_back(node);
    if (is_product(*node)) return node;
    // PyTorch multiplies both the queries and the keys by the root of the scale.
    if (Node* root = producer_of(node->input(1)); root && root->is("Sqrt")) nodes.push_back(root);
  }
  return nullptr;
}

/// The nodes that compute a mask from a graph input or from the size of the scores, if they are few.
class Mask {
 public:
  Mask(const Value* value, const Nodes& scores) : scores_(&scores) { add(value); }
  Nodes nodes() const { return visits_ <= max_visits && nodes_.size() <= max_nodes ? nodes_ : Nodes{}; }

 private:
  static constexpr std::size_t max_visits = 4 * max_nodes;

  /// Says whether the value depends on either.
  bool add(const Value* value) {
    Node* node = producer_of(value);
    if (!node) return source_of(value) && source_of(value)->is_graph_input();
    if (++visits_ > max_visits) return false;
    bool varies = false;
    if (has_trait(*node, trait::reads_shape)) {
      varies = std::ranges::count(*scores_, producer_of(node->input(0))) > 0;
    } else if (has_trait(*node, trait::reshapes | trait::repeats)) {
      varies = add(node->input(0));
    } else {
      for (const Value* input : node->inputs()) varies = add(input) || varies;
    }
    if (varies) nodes_.push_back(node);
    return varies;
  }

  const Nodes* scores_;
  Nodes nodes_;
  std::size_t visits_ = 0;
};

/// Adds the nodes from `value` back to the product of the queries and the keys, and returns that. Adds the masks that
/// are applied on the way too.
Node* add_scores(const Value* value, Nodes& nodes, int masks_left = 3) {
  Nodes path;
  Node* product = add_path_to_product(value, path);
  Node* masking = !product && !path.empty() && masks_left > 0 ? path.back() : nullptr;
  if (masking && has_trait(*masking, trait::broadcasts)) {
    for (const Value* scores : masking->inputs()) {
      product = add_scores(scores, path, masks_left - 1);
      if (!product) continue;
      for (const Value* other : masking->inputs()) {
        if (other != scores) std::ranges::copy(Mask(other, path).nodes(), std::back_inserter(path));
      }
      break;
    }
  }
  if (product) nodes.insert(nodes.end(), path.begin(), path.end());
  return product;
}

/// The only node that reads the elements of the node's result, or null.
Node* reader_of(const Node& node) {
  Nodes readers;
  for (const Use& use : node.output().uses()) {
    if (!has_trait(*use.user, trait::reads_shape)) readers.push_back(use.user);
  }
  return readers.size() == 1 && !readers.front()->outputs().empty() ? readers.front() : nullptr;
}

/// Adds the nodes after `node` up to the next matrix product, and returns that.
Node* add_path_from(const Node& node, Nodes& nodes) {
  Node* next = reader_of(node);
  for (std::size_t length = 0; next && length < max_nodes; ++length, next = reader_of(*next)) {
    if (producer_of(&next->output()) == next) nodes.push_back(next);
    if (is_product(*next)) return next;
    if (!has_trait(*next, trait::moves_data | trait::sets_dtype) && !next->is("Dropout")) break;
  }
  return nullptr;
}

/// All from the projections of the queries, keys and values to that of the result. Nothing if it is no attention.
Nodes attention_around(Node& softmax) {
  Nodes nodes{&softmax};
  const Node* scores = add_scores(softmax.input(0), nodes);
  const Node* mixed = scores ? add_path_from(softmax, nodes) : nullptr;
  const Node* last = mixed ? add_path_from(*mixed, nodes) : nullptr;
  if (!last) return {};
  if (Node* bias = reader_of(*last); bias && step_back(*bias) == last) nodes.push_back(bias);
  for (const Value* operand : {scores->input(0), scores->input(1), mixed->input(1)}) {
    const Node* projection = add_path_to_product(operand, nodes);
    if (!projection) return {};
    if (Node* rows = producer_of(projection->input(0)); rows && rows->is("Reshape")) nodes.push_back(rows);
  }
  return nodes;
}

}  // namespace

NodeSet fusable_attention(const Graph& graph) {
  NodeSet found;
  walk(graph, [&](Node& node) {
    // What a lowering has just built is in no form that a runtime knows.
    if (!node.is("Softmax") || node.origin || node.outputs().empty()) return;
    const Nodes nodes = attention_around(node);
    found.insert(nodes.begin(), nodes.end());
  });
  return found;
}

}  // namespace suture::simplification

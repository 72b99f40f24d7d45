#pragma once

#include <cstdint>
#include <unordered_map>

#include "ir/model.hpp"

// A model without its names and its nesting: one acyclic graph of labelled vertices.
namespace suture::diffing {

using Id = std::uint32_t;
inline constexpr Id none = UINT32_MAX;

/// Numbers labels and tensors for both models, so that two are equal just if their numbers are.
class Catalog {
 public:
  Id label(std::string text) { return labels_.try_emplace(std::move(text), labels_.size()).first->second; }
  Id content(const Tensor& tensor);

 private:
  std::unordered_map<std::string, Id> labels_;
  std::unordered_multimap<std::size_t, std::pair<Tensor, Id>> contents_;
};

/// An initializer, or the result of a Constant node.
struct Weight {
  const Value* value;
  const Tensor* tensor;
  Id content;
};

/// A result of a vertex, or a weight, or absent.
struct Operand {
  Id vertex = none;
  Id index = none;

  bool is_weight() const { return vertex == none && index != none; }
};

/// A node, an input or output of the model, a function, or a scope. A scope stands for a nested graph: it gives that
/// graph's inputs, and is an operand of each of its nodes. The graph's outputs are operands of its owner.
struct Vertex {
  /// Equal labels mean the same operator and attributes, and the same operands present.
  Id label;
  std::vector<Operand> operands;
  std::vector<Id> users;
  /// Null unless it is a node.
  const Node* node = nullptr;
};

struct Structure {
  /// Each after its operands.
  std::vector<Vertex> vertices;
  std::vector<Weight> weights;
  /// The inputs that must be fed.
  std::vector<Id> inputs;
  std::vector<Id> outputs;
  /// What the vertices that are no nodes stand for, as in `return y`.
  std::unordered_map<Id, std::string> captions;
};

/// The model's nodes must be in order.
Structure structure_of(const Model& model, Catalog& catalog);

}  // namespace suture::diffing

#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ir/model.hpp"

namespace suture {

/// Sets the types of the outputs of one standard node, contents included, from those of its inputs, and likewise in its
/// subgraphs. What cannot be known stays unknown, and a size that depends on data is fresh. Dtypes that the schema
/// does not admit are tolerated. If the inputs cannot be right for the operator, says why.
std::optional<std::string> infer_node(Node& node);

struct InferOptions {
  /// What to do with the types that values have already.
  enum class Existing : std::uint8_t {
    /// They came from a file and may be stale: they are used only for the results of unknown operators.
    distrust,
    /// An earlier pass set them: they are kept wherever inference knows less.
    refine,
  };
  Existing existing = Existing::distrust;
  /// Sets the output types of an operator that inference does not know, and says whether it could.
  std::function<bool(Node&)> unknown_operator;
};

struct Contradiction {
  Node* node;
  std::string message;
};

/// Infers every value of a model whose nodes are in order, from the types of its inputs.
std::vector<Contradiction> infer_model(Model& model, const InferOptions& options = {});

}  // namespace suture

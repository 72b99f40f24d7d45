#pragma once

#include <functional>
#include <vector>

#include "ir/graph.hpp"
#include "numeric/lanes.hpp"

// Finds the weights of a model's layers.
namespace suture::editing {

/// A tensor, seen as a matrix with one row for each output channel of its layer, or for each entry of a table.
struct WeightMatrix {
  Tensor tensor;
  /// Whether the tensor holds the matrix column by column, as the second factor of a MatMul does.
  bool is_transposed;
  std::size_t rows;
  std::size_t columns;

  /// Calls `visit` with the rows in order, a few megabytes at a time.
  void read(const std::function<void(const numeric::MatrixView&)>& visit) const;
};

/// A use of a weight.
struct WeightReader {
  enum class Kind : std::uint8_t {
    /// Multiplies each row by the last axis of its first input: MatMul or Gemm.
    product,
    convolution,
    /// Takes whole rows.
    lookup,
    /// Any other reader, and one that runs across the rows.
    other,
  };

  Node* node;
  Kind kind;
};

/// One matrix, with all the constants that hold it.
struct Weight {
  struct Copy {
    Value* value;
    bool is_transposed;
  };

  WeightMatrix matrix;
  /// The first holds `matrix.tensor`. Others are tied to it: they are equal to it or to its transpose.
  std::vector<Copy> copies;
  /// A Transpose of a copy is not listed, but its readers are.
  std::vector<WeightReader> readers;

  Value& value() const { return *copies.front().value; }
  bool is_read_by(WeightReader::Kind kind) const;
};

/// The floating constants that layers multiply by and that embeddings are looked up in, in subgraphs too.
std::vector<Weight> find_weights(Graph& graph);

}  // namespace suture::editing

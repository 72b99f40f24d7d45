#pragma once

#include <optional>
#include <vector>

#include "rewrite/rule.hpp"

namespace suture::fusion {

/// The nodes that lead from the product of the queries and the keys, through a Softmax, to the weights of the values.
class ScorePath {
 public:
  /// Nothing if no Softmax gives `weights`. Declines if one does, but in a way that no attention operator can follow.
  static std::optional<ScorePath> ending_at(const Node& reader, Val weights);

  const Node& product() const { return *product_; }
  /// The widest dtype in which the scores are computed or masked.
  DType dtype() const;
  /// The number of heads, if the scores are given four axes on the way.
  std::optional<std::int64_t> heads() const;
  /// Whether the weights are set to 0 for a query that may see no key.
  bool clears_hidden_rows() const { return clears_hidden_rows_; }

  /// The Softmax reads `product * scale + bias`. The bias has four axes, or is None.
  struct Affine {
    double scale = 1;
    Val bias;
  };
  /// Builds the bias, for queries of [batch, heads, length, size].
  Affine affine(Val query) const;

 private:
  struct Step {
    const Node* node;
    /// Which of its inputs holds the scores.
    std::size_t side;
  };

  const Node* find_softmax(Val weights);
  bool find_product(Val scores, int depth);
  std::vector<const Node*> nodes() const;
  void require_private(const Node& reader) const;
  Val fill_of(const Step& masking, bool is_only_mask) const;

  const Node* product_ = nullptr;
  /// Between the product and the Softmax, in order.
  std::vector<Step> steps_;
  /// The Softmax, and the nodes that lead from it to the weights.
  std::vector<const Node*> tail_;
  bool clears_hidden_rows_ = false;
};

/// From [batch * heads, rows, columns] to [batch, heads, rows, columns].
Val unfolded(Val x, std::int64_t heads);

}  // namespace suture::fusion

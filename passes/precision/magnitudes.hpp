#pragma once

#include <unordered_map>

#include "ir/graph.hpp"
#include "rewrite/builder/promotion.hpp"

namespace suture::editing {

/// The largest finite absolute value in a tensor.
double largest_in(const Tensor& tensor);

/// Follows constants that are too large or too small for a dtype through the graph, to the nodes that bring their
/// results back into its range. All other values are taken to be of about size 1.
class Magnitudes {
 public:
  explicit Magnitudes(DType dtype) : limits_(float_limits(dtype)) {}

  void add_constant(const Value& constant);
  /// Nodes must come in order.
  void add_results(const Node& node);
  /// Whether it would overflow, or keep fewer than four bits.
  bool is_out_of_range(const Value* value) const;
  /// The same, where that holds for all its elements and not only for those at a floor.
  bool is_scaled_out_of_range(const Value* value) const;

 private:
  struct Magnitude {
    double size = 1;
    /// Whether only some elements reach it, as with the floor in `max(x, 1e-10)` or its reciprocal.
    bool is_extreme = false;
  };

  Magnitude of(const Value* value) const;
  Magnitude of_result(const Node& node) const;
  Magnitude of_product(const Node& node) const;
  Magnitude of_mixture(const Node& node) const;
  void record(const Value& value, Magnitude magnitude);

  FloatLimits limits_;
  /// Only those outside the normal numbers of the dtype.
  std::unordered_map<const Value*, Magnitude> known_;
};

}  // namespace suture::editing

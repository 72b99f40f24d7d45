#pragma once

#include <optional>

#include "rewrite/rule.hpp"

// How fusions look at the operands of a node, and lay them out for a fused operator.
namespace suture::fusion {

/// Adding any score to a float32 this low leaves it as it is, so adding it is the same as filling it in.
inline constexpr double absorbing = -1e30;

/// The node that computes `x`, if it is an `op`. Otherwise null.
Node* producer_if(Val x, std::string_view op);
inline Val input_of(const Node& node, std::size_t index) { return Val::of(node.input(index)); }
/// The number in a constant of one element.
std::optional<double> single_number(Val x);
/// Declines unless it is float32 or float16, the dtypes that fused kernels have.
void require_fusable(DType dtype);

struct Biased {
  Val x;
  /// None, or a constant with one number for each element of the last axis.
  Val bias;
};
/// Takes the bias off `sum`, if only one node reads that.
Biased without_bias(Val sum);

/// Puts axes of size 1 in front, as broadcasting does.
Val with_four_axes(Val x);
/// `x` with its axes in that order, taken from before the Transposes that compute it.
Val permuted(Val x, Ints order);
/// Reshapes to a constant target, in which 0 keeps a size. Returns an earlier value that has the result's shape, if
/// `x` is a reshape of one.
Val reshaped(Val x, const Ints& target);
/// Whether [batch, heads, length, size] can become [batch, length, heads * size] without moving any data.
bool merges_freely(Val heads);
/// From [batch, heads, length, size] to [batch, length, heads * size].
Val merged(Val heads);
/// The inverse of `merged`.
Val split(Val x, std::int64_t heads);

/// Builds one of ONNX Runtime's own operators, whose results have these types.
Vals vendor_op(std::string_view name, const Vals& inputs, const Keywords& attributes, const std::vector<Type>& types);

}  // namespace suture::fusion

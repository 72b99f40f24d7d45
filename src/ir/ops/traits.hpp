#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

// What kind of computation each operator is. Passes ask here, and keep no lists of operator names.
namespace suture {

class Node;

/// A set of traits, joined by `|`.
using Traits = std::uint32_t;

namespace trait {

/// Each element of the result depends only on the elements of the inputs at the same position.
inline constexpr Traits elementwise = 1U << 0U;
/// The inputs are broadcast against each other.
inline constexpr Traits broadcasts = 1U << 1U;
/// The first result has the shape of the first input.
inline constexpr Traits keeps_shape = 1U << 2U;
inline constexpr Traits commutative = 1U << 3U;
/// One of `+ - * / **`.
inline constexpr Traits arithmetic = 1U << 4U;
/// It computes the same bits for signed and for unsigned integers.
inline constexpr Traits ignores_sign = 1U << 5U;
/// Its purpose is to produce a given dtype.
inline constexpr Traits sets_dtype = 1U << 6U;
/// It reads or produces quantized integers.
inline constexpr Traits quantized = 1U << 7U;
inline constexpr Traits random = 1U << 8U;

/// It only changes the shape: the elements stay in order.
inline constexpr Traits reshapes = 1U << 9U;
/// It copies elements of the first input without looking at them.
inline constexpr Traits moves_data = 1U << 10U;
/// It fills a result of any size with copies of a small input.
inline constexpr Traits repeats = 1U << 11U;
/// It does no arithmetic: it compares, copies or clears elements.
inline constexpr Traits selects = 1U << 12U;
/// Each element of the first result is an element of the first input, chosen by its value.
inline constexpr Traits picks_from_first = 1U << 13U;
/// Each element of the result is an element of one of the inputs.
inline constexpr Traits picks_from_any = 1U << 14U;
/// The result holds positions in the input.
inline constexpr Traits finds_positions = 1U << 15U;
/// It reads the shape of its input, and none of the elements.
inline constexpr Traits reads_shape = 1U << 16U;
/// The size of the result depends on the elements of the input.
inline constexpr Traits data_dependent_size = 1U << 17U;
/// Its last input is the shape of the result, or the factors by which that grows.
inline constexpr Traits takes_shape = 1U << 18U;

/// One of the `Reduce` operators.
inline constexpr Traits reduction = 1U << 19U;
/// A reduction that returns a single element unchanged.
inline constexpr Traits keeps_single_element = 1U << 20U;
/// Each element of the result is a sum of products.
inline constexpr Traits sums_products = 1U << 21U;
/// Its inputs are the data, a weight and an optional bias.
inline constexpr Traits linear_layer = 1U << 22U;
inline constexpr Traits recurrent = 1U << 23U;

/// It combines or reorders elements only along the axis in its attribute `axis`.
inline constexpr Traits along_axis = 1U << 24U;
/// It combines elements along the axis in its attribute `axis` and all later ones.
inline constexpr Traits from_axis = 1U << 25U;
/// `along_axis` since opset 13, and `from_axis` before.
inline constexpr Traits softmax = 1U << 26U;
/// It treats the last two axes as matrices.
inline constexpr Traits on_matrices = 1U << 27U;
/// Axis 0 of the first input is a batch of independent samples.
inline constexpr Traits batch_first = 1U << 28U;
/// An input or a result holds indices that count across the samples of a batch.
inline constexpr Traits indexes_batch = 1U << 29U;

}  // namespace trait

/// Whether the operator has at least one of `traits`. It is named as in rules: `Conv`, `aten::add`.
bool has_trait(std::string_view op, Traits traits);
bool has_trait(const Node& node, Traits traits);
/// The operators that have at least one of `traits`.
std::vector<std::string_view> operators_with(Traits traits);

/// The last opset in which the same inputs and attributes came to mean something else, or 0 if they never did.
int meaning_changed_in(std::string_view op);

}  // namespace suture

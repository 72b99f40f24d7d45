#pragma once

#include "rewrite/builder/shaping.hpp"
#include "rewrite/rule.hpp"

// What the matrix algorithms are written in. The last two axes of a tensor are a matrix, and any before them a batch.
// Rows, columns and entries keep both axes, so that they broadcast against the matrices they came from.
namespace suture {

Val transposed(Val a);
Val transposed_if(bool condition, Val a);
Val matmul(Val a, Val b);
Val row(Val a, Val index);
Val column(Val a, Val index);
Val entry(Val a, Val row_index, Val column_index);
/// A vector for each matrix.
Val main_diagonal(Val a);
/// The sum of each column, as a row.
Val column_sums(Val a);

/// 0, 1, ... as a column and as a row. Comparing them gives the masks that stand for loops over part of a matrix.
Val row_numbers(Val a);
Val column_numbers(Val a);
/// Zero above the diagonal, and zero below it.
Val lower_triangle(Val a);
Val upper_triangle(Val a);
/// Ones on the diagonal and zeros elsewhere, in the shape and dtype of `a`.
Val identity_like(Val a);

Vals batch_sizes(Val a);
/// `a`, with the batch that its own and that of `other` broadcast to.
Val broadcast_batch(Val a, Val other);
/// Row `order[i]` as row `i`, where `order` is a column for each matrix.
Val take_rows(Val a, Val order);
/// The two indices are numbers, or an entry for each matrix.
Val swap_rows(Val a, Val first, Val second);

/// A `loop` whose carried tensors keep their shapes.
Vals iterate(Val count, const Vals& initial, const LoopBody& step);
/// The same for one tensor, with the index counting up from 0 or down to it.
enum class Direction : std::uint8_t { forward, backward };
Val iterate(Val count, Direction direction, Val initial, const std::function<Val(Val index, Val carried)>& step);

/// LAPACK's `info`: the place of the first true along the last axis, counted from 1, or 0 if there is none.
Val first_failure(Val failed);
/// Whether a solver takes its second argument as a vector for each matrix of its first, and not as matrices.
bool holds_vectors(const Call& call);

/// Makes a lowering compute in float64, and give its floating results the dtype of its first argument.
std::function<Results(const Call&)> in_float64(Results (*lowering)(const Call&));

}  // namespace suture

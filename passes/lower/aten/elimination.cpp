// Gaussian elimination: the LU and Cholesky factorizations, and the solvers that rest on triangular matrices. Each is a
// Loop that treats one column of every matrix in the batch at a time.
#include "passes/lower/aten/matrices.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

enum class Triangle : std::uint8_t { lower, upper };
enum class Diagonal : std::uint8_t { stored, ones };

/// Solves `a x = b`, reading only one triangle of `a`.
Val substitute(Val a, Val b, Triangle triangle, Diagonal diagonal = Diagonal::stored) {
  const Val rows = row_numbers(b);
  const Direction direction = triangle == Triangle::lower ? Direction::forward : Direction::backward;
  return iterate(a.size(-1), direction, broadcast_batch(b, a), [&](Val k, Val x) {
    const Val solved = diagonal == Diagonal::ones ? row(x, k) : row(x, k) / entry(a, k, k);
    const Val unsolved = triangle == Triangle::lower ? rows > k : rows < k;
    return where(unsolved, x - column(a, k) * solved, where(rows == k, solved, x));
  });
}

Results solve_triangular(const Call& call) {
  const bool flip = !call["left"].boolean();
  const Triangle triangle = call["upper"].boolean() != flip ? Triangle::upper : Triangle::lower;
  const Diagonal diagonal = call["unitriangular"].boolean() ? Diagonal::ones : Diagonal::stored;
  const Val x = substitute(transposed_if(flip, call["self"]), transposed_if(flip, call["B"]), triangle, diagonal);
  return transposed_if(flip, x);
}

Results triangular_solve(const Call& call) {
  const bool flip = call["transpose"].boolean();
  const Keywords options{{"upper", call["upper"].boolean() != flip}, {"unitriangular", call["unitriangular"]}};
  return {op("aten::linalg_solve_triangular", {transposed_if(flip, call["A"]), call["self"]}, options),
          broadcast_batch(call["A"], call["self"])};
}

struct Lu {
  /// U, with L below its diagonal.
  Val factors;
  /// A row for each matrix: step `k` swapped rows `k` and `swaps[k]`.
  Val swaps;

  /// PyTorch's pivots count from 1.
  static Lu from_pivots(Val factors, Val pivots) { return {factors, unsqueeze(pivots.to(DType::int64) - 1, {-2})}; }
  Val pivots() const { return (squeeze(swaps, {-2}) + 1).to(DType::int32); }
  Val info() const { return first_failure(main_diagonal(factors) == 0); }

  /// Carries out the swaps on `b`, or undoes them.
  Val permuted(Val b, Direction direction) const {
    return iterate(swaps.size(-1), direction, broadcast_batch(b, swaps),
                   [&](Val k, Val x) { return swap_rows(x, k, column(swaps, k)); });
  }

  Val solve(Val b) const {
    const Val halfway = substitute(factors, permuted(b, Direction::forward), Triangle::lower, Diagonal::ones);
    return substitute(factors, halfway, Triangle::upper);
  }

  Val solve_transposed(Val b) const {
    const Val flipped = transposed(factors);
    const Val halfway = substitute(flipped, b, Triangle::lower);
    return permuted(substitute(flipped, halfway, Triangle::upper, Diagonal::ones), Direction::backward);
  }

  /// Numbers whose product is the determinant.
  Val signed_diagonal() const {
    const Val diagonal = main_diagonal(factors);
    return where(squeeze(swaps == column_numbers(swaps), {-2}), diagonal, -diagonal);
  }
};

Lu factor(Val matrix) {
  const Val steps = minimum(matrix.size(-2), matrix.size(-1));
  const Val no_swaps = full(joined({batch_sizes(matrix), {1, steps}}), 0, DType::int64);
  const Val rows = row_numbers(matrix);
  const Val columns = column_numbers(matrix);
  const Val step_numbers = arange(steps);
  const Vals last = iterate(steps, {matrix, no_swaps}, [&](Val k, const Vals& carried) -> Vals {
    const Val candidates = where(rows >= k, op("Abs", {column(carried[0], k)}), -1);
    const Val largest = op("ArgMax", {candidates}, {{"axis", matrix.axis(-2)}});
    const Val a = swap_rows(carried[0], k, largest);
    const Val pivot = entry(a, k, k);
    const Val multipliers = column(a, k) / where(pivot == 0, 1, pivot);
    const Val eliminated = where(columns == k, multipliers, a - multipliers * row(a, k));
    return {where(rows > k && columns >= k, eliminated, a), where(step_numbers == k, largest, carried[1])};
  });
  return {last[0], last[1]};
}

Results lu_factor(const Call& call) {
  if (!call["pivot"].boolean()) decline("LU without pivoting is not supported");
  const Lu lu = factor(call["A"]);
  return {lu.factors, lu.pivots(), lu.info()};
}

Results lu_unpack(const Call& call) {
  const Val a = call["LU_data"];
  const Lu lu = Lu::from_pivots(a, call["LU_pivots"]);
  const Val nothing = full({0}, 0, a.dtype());
  Results results{nothing, nothing, nothing};
  if (call["unpack_pivots"].boolean()) {
    const Val square = full({a.size(-2), a.size(-2)}, 0, a.dtype());
    results.values[0] = lu.permuted(identity_like(square), Direction::backward);
  }
  if (call["unpack_data"].boolean()) {
    const Val steps = minimum(a.size(-2), a.size(-1));
    results.values[1] = slice(where(row_numbers(a) > column_numbers(a), a, identity_like(a)), -1, 0, steps);
    results.values[2] = slice(upper_triangle(a), -2, 0, steps);
  }
  return results;
}

Results lu_solve(const Call& call) {
  const Lu lu = Lu::from_pivots(call["LU"], call["pivots"]);
  const bool flip = !call["left"].boolean();
  const Val b = transposed_if(flip, call["B"]);
  return transposed_if(flip, call["adjoint"].boolean() != flip ? lu.solve_transposed(b) : lu.solve(b));
}

Results solve(const Call& call) {
  const Lu lu = factor(call["A"]);
  const bool is_vector = holds_vectors(call);
  const Val b = is_vector ? unsqueeze(call["B"], {-1}) : call["B"];
  const Val x = call["left"].boolean() ? lu.solve(b) : transposed(lu.solve_transposed(transposed(b)));
  return {is_vector ? squeeze(x, {-1}) : x, lu.factors, lu.pivots(), lu.info()};
}

Results inverse(const Call& call) {
  const Lu lu = factor(call["A"]);
  return {lu.solve(identity_like(call["A"])), lu.info()};
}

Results determinant(const Call& call) {
  const Lu lu = factor(call["A"]);
  return {reduce("ReduceProd", lu.signed_diagonal(), {-1}), lu.factors, lu.pivots()};
}

Results log_determinant(const Call& call) {
  const Lu lu = factor(call["A"]);
  const Val diagonal = lu.signed_diagonal();
  return {reduce("ReduceProd", op("aten::sign", {diagonal}), {-1}),
          reduce("ReduceSum", op("Log", {op("Abs", {diagonal})}), {-1}), lu.factors, lu.pivots()};
}

Results tensor_inverse(const Call& call) {
  const Vals sizes = call["self"].sizes();
  const Vals leading = sublist(sizes, 0, call["ind"].integer());
  const Vals trailing = sublist(sizes, call["ind"].integer());
  const Val matrix = reshape(call["self"], {product(leading), product(trailing)});
  return reshape(op("aten::linalg_inv", {matrix}), joined({trailing, leading}));
}

Results tensor_solve(const Call& call) {
  const Ints moved = call["dims"].integers();
  const Val a = op("aten::movedim", {call["self"], moved, axes_between(-std::ssize(moved), 0)});
  const Vals sizes = sublist(a.sizes(), call["other"].rank());
  const Val matrix = reshape(a, {product(sizes), product(sizes)});
  return reshape(op("aten::linalg_solve", {matrix, flatten(call["other"])}), sizes);
}

Results cholesky(const Call& call) {
  const bool upper = call["upper"].boolean();
  const Val matrix = transposed_if(upper, call["self"]);
  const Val columns = column_numbers(matrix);
  const Val factors = iterate(matrix.size(-1), Direction::forward, matrix, [&](Val k, Val a) {
    const Val finished = column(a, k) / op("Sqrt", {entry(a, k, k)});
    return where(columns > k, a - finished * transposed(finished), where(columns == k, finished, a));
  });
  return {transposed_if(upper, lower_triangle(factors)), first_failure(!(main_diagonal(factors) > 0))};
}

Val solve_with_cholesky(Val factor, bool upper, Val b) {
  const Val lower = transposed_if(upper, factor);
  return substitute(transposed(lower), substitute(lower, b, Triangle::lower), Triangle::upper);
}

Results cholesky_solve(const Call& call) {
  return solve_with_cholesky(call["input2"], call["upper"].boolean(), call["self"]);
}

Results cholesky_inverse(const Call& call) {
  return solve_with_cholesky(call["self"], call["upper"].boolean(), identity_like(call["self"]));
}

/// Solves with the Bunch-Kaufman factors that LAPACK's `sytrf` packs: D is block diagonal, and two negative pivots
/// mark each of its 2x2 blocks.
Results ldl_solve(const Call& call) {
  const Val factors = call["LD"];
  const Val rows = row_numbers(factors);
  const Val pivots = unsqueeze(call["pivots"].to(DType::int64), {-1});
  const Val in_block = pivots < 0;
  const Val opens_block = in_block && floor_mod(op("CumSum", {in_block.to(DType::int64), -2}), 2) == 1;
  const Val block_ends = rows + opens_block.to(DType::int64);
  const Val mates = where(in_block && !opens_block, rows - 1, block_ends);
  const Val swaps = where(mates < rows, rows, op("Abs", {pivots}) - 1);
  const auto swapped = [&](Val x, Val k) { return swap_rows(x, row(block_ends, k), row(swaps, k)); };
  const auto multipliers = [&](Val k) { return where(rows > row(block_ends, k), column(factors, k), 0); };

  Val b = iterate(factors.size(-1), Direction::forward, broadcast_batch(call["B"], factors), [&](Val k, Val x) {
    x = swapped(x, k);
    return x - multipliers(k) * row(x, k);
  });

  const Val diagonal = unsqueeze(main_diagonal(factors), {-1});
  const Val beside = op("GatherElements", {factors, mates}, {{"axis", -1}});
  const Val coupling = where(opens_block, take_rows(beside, mates), beside);
  const Val mate_diagonal = take_rows(diagonal, mates);
  const Val determinants = diagonal * mate_diagonal - coupling * coupling;
  b = where(in_block, (mate_diagonal * b - coupling * take_rows(b, mates)) / determinants, b / diagonal);

  return iterate(factors.size(-1), Direction::backward, b,
                 [&](Val k, Val x) { return swapped(where(rows == k, x - column_sums(multipliers(k) * x), x), k); });
}

const BuiltInRules rules{Phase::lower,
                         {{"aten::linalg_solve_triangular", in_float64(solve_triangular)},
                          {"aten::triangular_solve", triangular_solve},
                          {"aten::linalg_lu_factor_ex", in_float64(lu_factor)},
                          {"aten::lu_unpack", lu_unpack},
                          {"aten::linalg_lu_solve", in_float64(lu_solve)},
                          {"aten::_linalg_solve_ex", in_float64(solve)},
                          {"aten::linalg_inv_ex", in_float64(inverse)},
                          {"aten::_linalg_det", in_float64(determinant)},
                          {"aten::_linalg_slogdet", in_float64(log_determinant)},
                          {"aten::linalg_tensorinv", tensor_inverse},
                          {"aten::linalg_tensorsolve", tensor_solve},
                          {"aten::linalg_cholesky_ex", in_float64(cholesky)},
                          {"aten::cholesky_solve", in_float64(cholesky_solve)},
                          {"aten::cholesky_inverse", in_float64(cholesky_inverse)},
                          {"aten::linalg_ldl_solve", in_float64(ldl_solve)}}};

}  // namespace
}  // namespace suture

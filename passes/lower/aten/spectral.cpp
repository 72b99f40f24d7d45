// Singular values and symmetric eigenvalues, both by one-sided Jacobi rotations, and what is computed from them.
#include "passes/lower/aten/matrices.hpp"
#include "rewrite/builder/promotion.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

/// Two columns count as orthogonal below this cosine, a few roundings of float64.
constexpr double orthogonal_cosine = 2e-15;
/// Or below this product, in a matrix of norm 1: what rounding leaves of a dependent column need not be chased to 0.
constexpr double negligible_product = 1e-40;
/// Convergence is quadratic, and takes about ten.
constexpr int most_sweeps = 60;

/// At least as large as any singular value, and never 0.
Val norm_bound(Val a) {
  const Val largest = reduce("ReduceMax", op("Abs", {a}), {-2, -1}, true);
  const Val unit = where(largest > 0, largest, 1);
  const Val scaled = a / unit;
  return unit * op("Sqrt", {maximum(reduce("ReduceSum", scaled * scaled, {-2, -1}, true), 1)});
}

/// The plane rotations that make each column of `a` orthogonal to its partner.
struct Rotations {
  Val partners;
  Val is_needed;
  Val cosine;
  Val sine;

  Rotations(Val a, Val partner_of_each) : partners(partner_of_each) {
    const Val columns = arange(a.size(-1));
    const Val squares = column_sums(a * a);
    const Val products = column_sums(a * of_partner(a));
    // Both of a pair must see the very same number, or their rotation would not be one.
    const Val twice_product = products + of_partner(products);
    const Val threshold = op("Sqrt", {squares * of_partner(squares)}) * (2 * orthogonal_cosine) + negligible_product;
    is_needed = op("Abs", {twice_product}) > threshold && columns != partners;

    const Val gap = of_partner(squares) - squares;
    const Val radius = op("Sqrt", {gap * gap + twice_product * twice_product});
    const Val is_shorter = gap > 0 || (gap == 0 && columns < partners);
    const Val tangent = where(is_needed, twice_product / (gap + where(is_shorter, radius, -radius)), 0);
    cosine = op("Reciprocal", {op("Sqrt", {tangent * tangent + 1})});
    sine = cosine * tangent;
  }

  Val of_partner(Val a) const { return gather(a, -1, partners); }
  Val applied_to(Val a) const { return (cosine * a - sine * of_partner(a)).assume_shape(a.sizes()); }
};

/// Rotates the columns of `matrices[0]` until they are orthogonal, and those of the other matrices along with them.
/// Round `r` pairs column `i` with column `r - i`, so any `n` rounds in a row meet every pair.
Vals orthogonalize(const Vals& matrices) {
  const Val n = matrices[0].size(-1);
  const Val columns = arange(n);
  const auto is_unsettled = [&](const Vals& carried) { return carried.back() < n; };
  const Val no_quiet_rounds = Val(0).as_tensor();
  Vals last = loop_while(n * most_sweeps, joined({matrices, {no_quiet_rounds}}), is_unsettled,
                         [&](Val round, const Vals& carried) {
                           const Rotations rotations(carried[0], floor_mod(round + n - columns, n));
                           Vals next;
                           for (const Val matrix : sublist(carried, 0, -1))
                             next.push_back(rotations.applied_to(matrix));
                           next.push_back(where(op("aten::any", {rotations.is_needed}), 0, carried.back() + 1));
                           return next;
                         });
  last.pop_back();
  return last;
}

Val square_identity(Val a) {
  return identity_like(full(joined({batch_sizes(a), {a.size(-1), a.size(-1)}}), 0, a.dtype()));
}

/// A row of values in order, and where each came from.
Vals sorted(Val values, bool descending) {
  // ONNX Runtime's TopK crashes on an empty batch, unless it sorts the first axis.
  const Vals result = ops(2, "aten::sort", {move_axis(values, -1, 0), 0, descending});
  return {move_axis(result[0], 0, -1), move_axis(result[1], 0, -1)};
}

Val take_columns(Val a, Val order) { return transposed(take_rows(transposed(a), transposed(order))); }

/// The symmetric matrix that the lower triangle of `a` stands for.
Val mirrored(Val a) { return where(row_numbers(a) >= column_numbers(a), a, transposed(a)); }

void note_free_signs() {
  note("Singular vectors and eigenvectors may differ from PyTorch's in sign, which is arbitrary.");
}

/// Shifted to be positive definite, a symmetric matrix has its eigenvectors as its singular vectors.
Results symmetric_eigen(const Call& call) {
  const std::string& triangle = call["UPLO"].text();
  const Val a = mirrored(transposed_if(triangle == "U" || triangle == "u", call["A"]));
  const Val identity = identity_like(a);
  const Val vectors = orthogonalize({a / norm_bound(a) + identity * 2, identity})[1];
  const Vals values = sorted(column_sums(vectors * matmul(a, vectors)), false);
  if (!call["compute_v"].boolean()) return {squeeze(values[0], {-2}), full({0}, 0, a.dtype())};
  note_free_signs();
  return {squeeze(values[0], {-2}), take_columns(vectors, values[1])};
}

struct Svd {
  Val u;
  /// A row for each matrix, in descending order.
  Val values;
  Val v;
};
enum class Vectors : std::uint8_t { none, reduced, full };

Svd svd_of_tall(Val a, Vectors vectors) {
  const Val scale = norm_bound(a);
  const Vals rotated = orthogonalize(vectors == Vectors::none ? Vals{a / scale} : Vals{a / scale, square_identity(a)});
  const Vals lengths = sorted(op("Sqrt", {column_sums(rotated[0] * rotated[0])}), true);
  if (vectors == Vectors::none) return {{}, lengths[0] * scale, {}};

  // QR normalizes the columns, and completes them to a basis where they are zero or too few.
  const Val mode = vectors == Vectors::full ? "complete" : "reduced";
  const Vals qr = ops(2, "aten::linalg_qr", {take_columns(rotated[0], lengths[1]), mode});
  const Val v = take_columns(rotated[1], lengths[1]);
  const Val is_flipped = unsqueeze(main_diagonal(qr[1]), {-2}) < 0;
  return {qr[0], lengths[0] * scale, where(is_flipped, -v, v).assume_shape(v.sizes())};
}

Svd svd(Val a, Vectors vectors) {
  const Val m = a.size(-2);
  const Val n = a.size(-1);
  const auto with_sizes = [&](Val x, Val rows, Val columns) {
    return x.assume_shape(joined({batch_sizes(a), {rows, columns}}));
  };
  const auto swapped_if_wide = [&](Val x, Val y) {
    return if_else(m < n, [&] { return Vals{y, x}; }, [&] { return Vals{x, y}; });
  };
  const Val k = minimum(m, n);
  const Val tall = if_else(m < n, [&] { return Vals{transposed(a)}; }, [&] { return Vals{a}; })[0];
  const Svd result = svd_of_tall(with_sizes(tall, maximum(m, n), k), vectors);
  if (vectors == Vectors::none) return result;
  const Vals sides = swapped_if_wide(result.u, result.v);
  const bool is_full = vectors == Vectors::full;
  return {with_sizes(sides[0], m, is_full ? m : k), result.values, with_sizes(sides[1], n, is_full ? n : k)};
}

Results singular_value_decomposition(const Call& call) {
  const Val nothing = full({0}, 0, DType::float64);
  if (!call["compute_uv"].boolean()) return {nothing, squeeze(svd(call["A"], Vectors::none).values, {-2}), nothing};
  const Svd result = svd(call["A"], call["full_matrices"].boolean() ? Vectors::full : Vectors::reduced);
  note_free_signs();
  return {result.u, squeeze(result.values, {-2}), transposed(result.v)};
}

/// Which singular values of `a` count as more than rounding. A tolerance is None, a number, or one for each matrix.
Val significant(Val values, Val a, Val absolute, Val relative) {
  const auto per_matrix = [](Val tolerance) { return unsqueeze(tolerance.to(DType::float64), {-2, -1}); };
  const Val floor = per_matrix(absolute.value_or(0));
  const Val usual = per_matrix(maximum(a.size(-2), a.size(-1)) * float_limits(a.dtype()).epsilon);
  const Val ratio = relative.is_none() ? where(floor > 0, 0, usual) : per_matrix(relative);
  const Val largest = reduce("ReduceMax", values, {-1}, true);
  return !(values <= maximum(floor, ratio * largest));
}

Val count(Val mask) { return reduce("ReduceSum", mask.to(DType::int64), {-2, -1}); }

/// V S⁺, which Uᵀ completes to the pseudoinverse.
Val scaled_v(const Svd& parts, Val kept) { return parts.v * where(kept, op("Reciprocal", {parts.values}), 0); }

Val widened_matrix(const Call& call) {
  const Val a = call[0].to(DType::float64);
  return call["hermitian"].boolean() ? mirrored(a) : a;
}

Results matrix_rank(const Call& call) {
  const Val values = svd(widened_matrix(call), Vectors::none).values;
  const bool has_tol = !call["tol"].is_none();
  return count(significant(values, call[0], has_tol ? call["tol"] : call["atol"], has_tol ? 0 : call["rtol"]));
}

Results pseudoinverse(const Call& call) {
  const Svd parts = svd(widened_matrix(call), Vectors::reduced);
  const Val kept = significant(parts.values, call[0], call["atol"], call["rcond"].value_or(call["rtol"]));
  return matmul(scaled_v(parts, kept), transposed(parts.u)).to(call[0].dtype());
}

/// PyTorch gives residuals only if there are more equations than unknowns and every matrix has full rank.
Val residuals(Val a, Val x, Val b, Val kept) {
  const Val is_tall = a.size(-2) > a.size(-1);
  if (is_tall.is(0)) return full({0}, 0, a.dtype());
  const Val errors = matmul(a, x) - b;
  const Val sums = reduce("ReduceSum", errors * errors, {-2});
  const Val are_given = is_tall.as_tensor() && op("aten::all", {kept});
  return slice(sums, 0, 0, where(are_given, sums.size(0).as_tensor(), 0).as_number());
}

/// Every driver gives the solution of least norm. They differ in which other results are empty.
Results least_squares(const Call& call) {
  const DType dtype = call["self"].dtype();
  const std::string driver = call["driver"].value_or("gelsy").text();
  const bool is_vector = holds_vectors(call);
  const Val b = (is_vector ? unsqueeze(call["b"], {-1}) : call["b"]).to(DType::float64);
  const Val a = broadcast_batch(call["self"].to(DType::float64), b);
  Val cutoff = driver == "gels" ? 0 : call["rcond"];
  if (!cutoff.is_none() && cutoff.real() < 0) cutoff = float_limits(dtype).epsilon;

  const Svd parts = svd(a, Vectors::reduced);
  const Val kept = significant(parts.values, call["self"], {}, cutoff);
  const Val x = matmul(scaled_v(parts, kept), matmul(transposed(parts.u), b));
  const Val nothing = full({0}, 0, dtype);
  return {(is_vector ? squeeze(x, {-1}) : x).to(dtype),
          driver == "gelsy" ? nothing : residuals(a, x, b, kept).to(dtype),
          driver == "gels" ? full({0}, 0, DType::int64) : count(kept),
          driver == "gelsd" || driver == "gelss" ? squeeze(parts.values, {-2}).to(dtype) : nothing};
}

const BuiltInRules rules{Phase::lower,
                         {{"aten::_linalg_eigh", in_float64(symmetric_eigen)},
                          {"aten::_linalg_svd", in_float64(singular_value_decomposition)},
                          {"aten::linalg_matrix_rank", matrix_rank},
                          {"aten::linalg_pinv", pseudoinverse},
                          {"aten::linalg_lstsq", least_squares}}};

}  // namespace
}  // namespace suture

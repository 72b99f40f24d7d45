// The QR factorization by Householder reflections, packed as LAPACK packs them, so that signs agree with PyTorch's.
#include "passes/lower/aten/matrices.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

/// `(I - scale v vᵀ) x`
Val reflect(Val x, Val v, Val scale) { return x - scale * v * column_sums(v * x); }

/// Returns R with the reflections' vectors below its diagonal, and their scales.
Results factor(const Call& call) {
  const Val matrix = call["self"];
  const Val steps = minimum(matrix.size(-2), matrix.size(-1));
  const Val no_scales = full(joined({batch_sizes(matrix), {1, steps}}), 0, matrix.dtype());
  const Val rows = row_numbers(matrix);
  const Val columns = column_numbers(matrix);
  const Val step_numbers = arange(steps);
  const Vals last = iterate(steps, {matrix, no_scales}, [&](Val k, const Vals& carried) -> Vals {
    const Val a = carried[0];
    const Val head = entry(a, k, k);
    const Val tail = where(rows > k, column(a, k), 0);
    const Val tail_squared = column_sums(tail * tail);
    const Val is_done = tail_squared == 0;
    const Val length = op("Sqrt", {head * head + tail_squared});
    const Val new_head = where(head < 0, length, -length);
    const Val v = where(rows == k, 1, where(is_done, 0, tail / (head - new_head)));
    const Val scale = where(is_done, 0, (new_head - head) / new_head);
    const Val packed = where(rows > k && columns == k, v, where(columns >= k, reflect(a, v, scale), a));
    return {packed, where(step_numbers == k, scale, carried[1])};
  });
  return {last[0], squeeze(last[1], {-2})};
}

/// `Q x` if the reflections are taken backward, and `Qᵀ x` if forward.
Val reflect_all(Val x, Val packed, Val scales, Direction direction) {
  const Val rows = row_numbers(packed);
  const Val scale_row = unsqueeze(scales, {-2});
  return iterate(scales.size(-1), direction, x, [&](Val k, Val carried) {
    const Val v = where(rows > k, column(packed, k), (rows == k).to(x.dtype()));
    return reflect(carried, v, column(scale_row, k));
  });
}

Results householder_product(const Call& call) {
  return reflect_all(identity_like(call[0]), call[0], call[1], Direction::backward);
}

Results multiply_by_q(const Call& call) {
  const bool flip = !call["left"].boolean();
  const Direction direction = call["transpose"].boolean() != flip ? Direction::forward : Direction::backward;
  return transposed_if(flip, reflect_all(transposed_if(flip, call["input3"]), call["self"], call["input2"], direction));
}

Results qr(const Call& call) {
  const Val a = call["A"];
  const std::string& mode = call["mode"].text();
  const Vals packed = ops(2, "aten::geqrf", {a});
  const Val inner = mode == "complete" ? a.size(-2) : minimum(a.size(-2), a.size(-1));
  const Val r = slice(upper_triangle(packed[0]), -2, 0, inner);
  if (mode == "r") return {full({0}, 0, a.dtype()), r};
  const Val identity = identity_like(full(joined({batch_sizes(a), {a.size(-2), inner}}), 0, a.dtype()));
  return {reflect_all(identity, packed[0], packed[1], Direction::backward), r};
}

const BuiltInRules rules{Phase::lower,
                         {{"aten::geqrf", in_float64(factor)},
                          {"aten::linalg_householder_product", in_float64(householder_product)},
                          {"aten::ormqr", in_float64(multiply_by_q)},
                          {"aten::linalg_qr", in_float64(qr)}}};

}  // namespace
}  // namespace suture

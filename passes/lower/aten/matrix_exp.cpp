// The matrix exponential, by scaling and squaring.
#include <numbers>

#include "passes/lower/aten/matrices.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

/// Enough for float64 at a norm of 1.
constexpr int taylor_terms = 18;
/// Any finite norm is below 2 to this power.
constexpr int most_halvings = 1024;

Results matrix_exp(const Call& call) {
  const Val a = call["self"];
  const Val norm = reduce("ReduceMax", column_sums(op("Abs", {a})), {-1}, true);
  const Val octaves = op("Ceil", {op("Log", {norm}) / std::numbers::ln2});
  const Val halvings = where(norm > 1, minimum(octaves, most_halvings), 0);
  const Val small = a * op("Pow", {Val(0.5).as_tensor(), halvings});

  const Val identity = identity_like(a);
  const Val series = iterate(taylor_terms, Direction::backward, identity,
                             [&](Val k, Val tail) { return identity + matmul(small, tail) / (k + 1).to(a.dtype()); });
  const Val squarings = halvings.to(DType::int64);
  const Val most_squarings = maximum(reduce("ReduceMax", flatten(squarings), {0}), 0);
  return iterate(most_squarings, Direction::forward, series,
                 [&](Val k, Val x) { return where(squarings > k, matmul(x, x), x); });
}

const BuiltInRules rules{Phase::lower, {{"aten::linalg_matrix_exp", in_float64(matrix_exp)}}};

}  // namespace
}  // namespace suture

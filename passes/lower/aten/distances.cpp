// Distances between all pairs of rows, without the tensor of all their differences.
#include "passes/lower/aten/matrices.hpp"
#include "passes/lower/aten/sizes.hpp"
#include "rewrite/builder/promotion.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

/// The values of `compute_mode`.
enum Mode : std::uint8_t { product_if_many_rows, always_product, never_product };
constexpr int many_rows = 26;

/// |a - b|² = |a|² - 2 a·b + |b|²
Val euclidean_by_product(Val a, Val b) {
  const Val columns = transposed(b);
  const Val squares = reduce("ReduceSum", a * a, {-1}, true) + column_sums(columns * columns) - matmul(a, columns) * 2;
  return op("Sqrt", {op("aten::clamp_min", {squares, 0})});
}

Val row_by_row(Val a, Val b, Val p) {
  // A Loop of no iterations does not know the shape of what it would have stacked, so it gets an extra row.
  const Val padded = pad_axis(a, a.axis(-2), 0, a.dim(-2).lower_bound() > 0 ? 0 : 1);
  const Val stacked = loop(padded.size(-2), {}, [&](Val i, const Vals&) {
    return Vals{op("aten::linalg_vector_norm", {row(padded, i) - b, p, Ints{-1}})};
  })[0];
  return move_axis(slice(stacked, 0, 0, a.size(-2)), 0, -2);
}

Results cdist(const Call& call) {
  const Vals points = promote({call["x1"], call["x2"]}, Promotion::precise);
  const Val a = points[0];
  const Val b = points[1];
  const DType dtype = call["x1"].dtype();
  const std::int64_t mode = call["compute_mode"].value_or(0).integer();
  if (!call["p"].is(2) || mode == never_product) return row_by_row(a, b, call["p"]).to(dtype);
  if (mode == always_product || std::max(a.dim(-2).lower_bound(), b.dim(-2).lower_bound()) >= many_rows) {
    return euclidean_by_product(a, b).to(dtype);
  }
  // PyTorch may subtract here. The product matches that only with twice the digits, as it cancels half of them.
  if (dtype == DType::float64) return row_by_row(a, b, 2);
  return euclidean_by_product(a.to(DType::float64), b.to(DType::float64)).to(dtype);
}

Results pdist(const Call& call) {
  const Val x = call["self"];
  const Val all = op("aten::cdist", {x, x, call["p"], static_cast<int>(never_product)});
  const Val is_pair = row_numbers(all) < column_numbers(all);
  const Val pair_count = floor_div(x.size(0) * (x.size(0) - 1), 2);
  return op("Compress", {flatten(all), flatten(is_pair)}, {{"axis", 0}}).assume_shape({pair_count});
}

const BuiltInRules rules{Phase::lower, {{"aten::cdist", cdist}, {"aten::pdist", pdist}}};

}  // namespace
}  // namespace suture

// The products that loop over a rank or a list of factors.
#include <algorithm>

#include <utility>

#include "passes/lower/aten/matrices.hpp"
#include "passes/lower/aten/sizes.hpp"
#include "rewrite/builder/promotion.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

/// ONNX Runtime fails on some empty factors, and leaves part of a batch unwritten if the summed axis is empty.
Results matrix_product(const Call& call) {
  const Val a = call[0];
  const Val b = call[1];
  const Val result = matmul(a, op("core::matmul_weight", {a, b}));
  if (a.numel().is(0) || b.numel().is(0)) return op("aten::zeros_like", {result});
  const bool sums_selection =
      result.has_rank() && result.rank() > 2 && !a.dim(-1).is_named() && a.dim(-1).lower_bound() < 1;
  return sums_selection ? where((a.size(-1) > 0).as_tensor(), result, 0) : result;
}

Results kron(const Call& call) {
  const Vals factors = promote({call["self"], call["other"]});
  const int rank = std::max(factors[0].rank(), factors[1].rank());
  const Val a = with_rank(factors[0], rank);
  const Val b = with_rank(factors[1], rank);
  Ints even_axes;
  Ints odd_axes;
  Vals sizes;
  for (std::int64_t axis = 0; axis < rank; ++axis) {
    even_axes.push_back(2 * axis);
    odd_axes.push_back(2 * axis + 1);
    sizes.push_back(a.size(axis) * b.size(axis));
  }
  return reshape(op("aten::mul", {unsqueeze(a, odd_axes), unsqueeze(b, even_axes)}), sizes);
}

/// The cross product along the first axis from `axis` on that has size 3.
Val cross_from(Val a, Val b, std::int64_t axis) {
  const auto here = [&] { return Vals{op("aten::linalg_cross", {a, b}, {{"dim", axis}})}; };
  const auto could_be_3 = [&](std::int64_t later) { return equal(a.dim(later), 3).value_or(true); };
  if (std::ranges::none_of(axes_between(axis + 1, a.rank()), could_be_3)) return here()[0];
  return if_else(a.size(axis) == 3, here, [&] { return Vals{cross_from(a, b, axis + 1)}; })[0];
}

Results cross(const Call& call) {
  if (call["dim"].is_none()) return cross_from(call["self"], call["other"], 0);
  return op("aten::linalg_cross", {call["self"], call["other"]}, {{"dim", call["dim"]}});
}

/// Sums over the longest shared axis first, which keeps the partial products small.
Results multi_dot(const Call& call) {
  Vals factors = call[0].elements();
  if (factors.empty()) decline("there is no matrix to multiply");
  while (factors.size() > 1) {
    const auto right =
        std::ranges::max_element(factors.begin() + 1, factors.end(), {}, [](Val x) { return x.dim(0).upper_bound(); });
    right[-1] = op("aten::matmul", {right[-1], *right});
    factors.erase(right);
  }
  return factors[0];
}

Val power(Val a, std::uint64_t exponent) {
  if (exponent == 1) return a;
  const Val even_part = power(matmul(a, a), exponent / 2);
  return exponent % 2 == 0 ? even_part : matmul(even_part, a);
}

Results matrix_power(const Call& call) {
  const Val a = call["self"];
  const std::int64_t exponent = call["n"].integer();
  if (exponent == 0) return identity_like(a);
  return exponent > 0 ? power(a, exponent) : power(op("aten::linalg_inv", {a}), -static_cast<std::uint64_t>(exponent));
}

/// `torch.cov`, but always a matrix.
Results covariance(const Call& call) {
  const DType dtype = result_type({call[0]}, Promotion::precise);
  const Val x = op("aten::atleast_2d", {call[0].to(dtype)});
  const Val correction = call[1].to(dtype);
  const Val importance = call[3].to(dtype).value_or(1);
  const Val weights = expand((call[2].to(dtype).value_or(1) * importance).to(dtype), {x.size(1)});

  const Val total = reduce("ReduceSum", weights, {0});
  const Val centered = x - reduce("ReduceSum", x * weights, {1}, true) / total;
  const Val lost = call[3].is_none() ? correction : correction * reduce("ReduceSum", weights * importance, {0}) / total;
  const Val result = matmul(centered, transposed(centered * weights)) / maximum(total - lost, 0);
  return result.to(result_type({call[0]}, Promotion::floating));
}

/// Multiplies each run of rows by the matrix of its expert. `ends` holds where the runs end.
Results grouped_matmul(const Call& call) {
  const Val x = call[0];
  const Val experts = call[1];
  if (!call["bias"].is_none() || !call["out_dtype"].is_none()) decline("a bias or an output dtype is not supported");
  if (x.rank() != 2 || experts.rank() != 3) decline("only the rows of a matrix may be grouped");
  const Val ends = call[2].to(DType::int64);
  Vals products;
  Val start = 0;
  for (std::int64_t expert = 0; expert < experts.fixed_dim(0); ++expert) {
    const Val end = gather(ends, 0, expert).as_number();
    products.push_back(matmul(slice(x, 0, std::exchange(start, end), end), gather(experts, 0, expert)));
  }
  products.push_back(full({x.size(0) - start, experts.size(2)}, 0, x.dtype()));
  return concat(products, 0).assume_shape({x.size(0), experts.size(2)});
}

const BuiltInRules rules{Phase::lower,
                         {{"core::product", matrix_product},
                          {"aten::kron", kron},
                          {"aten::cross", cross},
                          {"aten::_grouped_mm", grouped_matmul},
                          {"transformers::grouped_mm_fallback", grouped_matmul},
                          {"aten::linalg_multi_dot", multi_dot, Rule::Takes::anything},
                          {"aten::chain_matmul", multi_dot, Rule::Takes::anything},
                          {"aten::linalg_matrix_power", matrix_power},
                          {"aten::matrix_power", matrix_power},
                          {"core::covariance", covariance}}};

}  // namespace
}  // namespace suture

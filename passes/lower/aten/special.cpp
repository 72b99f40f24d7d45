// The kernels of special.rules: each takes float32 or float64 tensors, and holds on part of its function's domain.

#include <array>
#include <cmath>
#include <numbers>

#include "passes/lower/aten/approximation.hpp"
#include "rewrite/builder/promotion.hpp"
#include "rewrite/builder/shaping.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

long double exact_erfcx(long double x) {
  if (x < 50) return std::exp(x * x) * std::erfc(x);
  long double series = 1;  // The asymptotic one, since the exponential would overflow.
  for (int k = 8; k > 0; --k) series = 1 - series * (2 * k - 1) / (2 * x * x);
  return series * std::numbers::inv_sqrtpi_v<long double> / x;
}

/// exp(x * x) * erfc(x), for x >= 0.
Results scaled_erfc(const Call& call) {
  const Val t = 3 / (call[0] + 3);
  return t * approximate(t, 0, 1, [](long double at) { return exact_erfcx(3 / at - 3) / at; });
}

long double exact_erfinv_ratio(long double w) {
  const long double x = std::sqrt(-std::expm1(-w));
  const long double complement = std::exp(-w) / (1 + x);
  long double low = 0;
  long double high = 32;
  for (int halving = 0; halving < 80; ++halving) {
    const long double middle = (low + high) / 2;
    (std::erfc(middle) > complement ? low : high) = middle;
  }
  return low / x;
}

/// erfinv(x) / x, as a function of w = -log(1 - x * x), in which the tails keep their precision.
Results erfinv_ratio(const Call& call) {
  constexpr double split = 8;
  constexpr double last = 750;  // beyond that of the least float64
  const Val w = call[0];
  const Val tail = approximate(op("Log", {w}), std::log(split), std::log(last), [](long double log_w) {
    return exact_erfinv_ratio(std::exp(log_w)) / std::exp(log_w / 2);
  });
  const Val finite = where(w < split, approximate(w, 0, split, exact_erfinv_ratio), tail * op("Sqrt", {w}));
  return where(w == INFINITY, w, finite);
}

/// lgamma(x), for x >= 0. What is fitted is the rest, after the pole and the zeros, or after Stirling's leading terms.
Results positive_lgamma(const Call& call) {
  constexpr double split = 4;
  const Val x = call[0];
  const Val log_x = op("Log", {x});
  const Val near = approximate(x, 0, split, [](long double at) {
    return (std::lgamma(at + 1) - (at - 1) * std::numbers::ln2_v<long double>) / ((at - 1) * (at - 2));
  });
  const Val far =
      approximate_beyond(x, split, [](long double at) { return std::lgamma(at) - (at - 0.5L) * (std::log(at) - 1); });
  return where(x < split, (x - 1) * ((x - 2) * near + std::numbers::ln2) - log_x, (x - 0.5) * (log_x - 1) + far);
}

/// The Bernoulli numbers B2, B4, ..., which weigh the corrections of the Euler-Maclaurin formula.
constexpr std::array bernoulli{1.0 / 6, -1.0 / 30, 1.0 / 42, -1.0 / 30, 5.0 / 66, -691.0 / 2730, 7.0 / 6};
/// How many terms are summed one by one before that formula takes over.
constexpr int direct_terms = 9;

/// digamma(x), for x >= 0.
Results positive_digamma(const Call& call) {
  const Val x = call[0];
  const Val shifted = x + direct_terms;
  const Val inverse_square = op("Reciprocal", {shifted * shifted});
  Val rest = 0.0;
  for (std::size_t j = bernoulli.size(); j > 0; --j) {
    rest = (rest + bernoulli[j - 1] / static_cast<double>(2 * j)) * inverse_square;
  }
  rest = rest + 0.5 / shifted;
  for (int k = direct_terms - 1; k >= 0; --k) rest = rest + op("Reciprocal", {x + k});
  return op("Log", {shifted}) - rest;
}

/// The largest element, as an int that is at least 0: how long a Loop must run for every element to finish.
Val iterations_for(Val needs) {
  const Val counts = where(needs > 0, needs, 0);
  return maximum(reduce("ReduceMax", counts, axes_between(0, counts.rank())), 0).to(DType::int64).as_number();
}

/// The sum of (q + k) ** -s over k >= 0, for s > 1 and a `q` that is no pole.
Results hurwitz_zeta(const Call& call) {
  const Val s = call[0];
  const Val q = call[1];
  const Vals sizes = broadcast_sizes({s, q});
  const Val count = iterations_for(op("Ceil", {-q})) + direct_terms;
  const Val head = loop(count, {full(sizes, 0, q.dtype())}, [&](Val k, const Vals& sum) -> Vals {
    return {sum[0] + op("Pow", {q + k.to(q.dtype()), -s})};
  })[0];

  const Val a = q + count;
  const Val first = op("Pow", {a, -s});
  Val tail = op("Pow", {a, 1 - s}) / (s - 1) + first / 2;
  Val derivative = first * s / a / 2;
  for (int order = 2; const double weight : bernoulli) {
    tail = tail + derivative * weight;
    derivative = derivative * ((s + (order - 1)) / a) * ((s + order) / a) / ((order + 1) * (order + 2));
    order += 2;
  }
  return head.assume_shape(sizes) + tail;
}

/// The sums that give the regularised incomplete gamma functions once multiplied by x**a * exp(-x) / gamma(a): the
/// lower one as a power series, good for x < a + 1, and the upper one as a continued fraction, good elsewhere.
Results incomplete_gamma_sum(const Call& call) {
  const Val a = call[0];
  const Val x = call[1];
  const Val use_series = call[2];
  const Vals sizes = broadcast_sizes({a, x});
  const Val depth = iterations_for(op("Sqrt", {a}) * 10) + 100;
  const Val zeros = full(sizes, 0, a.dtype());
  const Vals last = loop(depth, {zeros, zeros}, [&](Val iteration, const Vals& inner) -> Vals {
    const Val k = (depth - iteration).to(a.dtype());
    return {1 + inner[0] * x / (a + k), k * (k - a) / (x - a + (2 * k + 1) - inner[1])};
  });
  return where(use_series, last[0] / a, op("Reciprocal", {x - a + 1 - last[1]})).assume_shape(sizes);
}

/// A family of orthogonal polynomials, of which the first is 1.
struct Recurrence {
  Val (*second)(Val x);
  /// Polynomial k + 1, from `p`, which is polynomial k, and the one before it.
  Val (*next)(Val x, Val k, Val p, Val before);
};

Val next_chebyshev(Val x, Val /*k*/, Val p, Val before) { return (x + x) * p - before; }
Val next_hermite(Val x, Val k, Val p, Val before) { return (x + x) * p - (k + k) * before; }
Val next_monic_hermite(Val x, Val k, Val p, Val before) { return x * p - k * before; }
Val next_laguerre(Val x, Val k, Val p, Val before) { return ((k + k + (1 - x)) * p - k * before) / (k + 1); }
Val next_legendre(Val x, Val k, Val p, Val before) { return ((k + k + 1) * x * p - k * before) / (k + 1); }

Rule polynomials(std::string name, Recurrence family) {
  return {std::move(name), [family](const Call& call) -> Results {
            const Vals operands = promote({call["x"], call["n"]}, Promotion::precise);
            const Vals sizes = broadcast_sizes(operands);
            const Val x = expand(operands[0], sizes);
            const Val degree = op("aten::trunc", {operands[1]});
            const Vals first_two = {full(sizes, 1, x.dtype()), family.second(x)};
            const Vals last = loop(iterations_for(degree), first_two, [&](Val iteration, const Vals& pair) -> Vals {
              const Val k = (iteration + 1).to(x.dtype());
              return {where(k <= degree, pair[1], pair[0]), family.next(x, k, pair[1], pair[0])};
            });
            const DType dtype = result_type({call["x"], call["n"]}, Promotion::floating);
            return where(degree >= 0, last[0], 0).assume_shape(sizes).to(dtype);
          }};
}

const BuiltInRules rules{
    Phase::lower,
    {{"core::scaled_erfc", scaled_erfc},
     {"core::erfinv_ratio", erfinv_ratio},
     {"core::positive_lgamma", positive_lgamma},
     {"core::positive_digamma", positive_digamma},
     {"core::hurwitz_zeta", hurwitz_zeta},
     {"core::incomplete_gamma_sum", incomplete_gamma_sum},
     polynomials("aten::special_chebyshev_polynomial_t", {[](Val x) { return x; }, next_chebyshev}),
     polynomials("aten::special_chebyshev_polynomial_u", {[](Val x) { return x + x; }, next_chebyshev}),
     polynomials("aten::special_chebyshev_polynomial_v", {[](Val x) { return x + x - 1; }, next_chebyshev}),
     polynomials("aten::special_chebyshev_polynomial_w", {[](Val x) { return x + x + 1; }, next_chebyshev}),
     polynomials("aten::special_hermite_polynomial_h", {[](Val x) { return x + x; }, next_hermite}),
     polynomials("aten::special_hermite_polynomial_he", {[](Val x) { return x; }, next_monic_hermite}),
     polynomials("aten::special_laguerre_polynomial_l", {[](Val x) { return 1 - x; }, next_laguerre}),
     polynomials("aten::special_legendre_polynomial_p", {[](Val x) { return x; }, next_legendre})}};

}  // namespace
}  // namespace suture

// The kernels of the Bessel functions in special.rules. Each takes an order and a float32 or float64 tensor that is
// not negative. One polynomial is used near 0, once any singularity is taken out, and one in 1 / x further out.

#include <cmath>
#include <complex>
#include <numbers>

#include "passes/lower/aten/approximation.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

constexpr long double pi = std::numbers::pi_v<long double>;
constexpr double wave_split = 5;
constexpr double growth_split = 6;
constexpr double decay_split = 2;

/// An even function up to `split`, as a polynomial in x * x.
Val approximate_even(Val x, double split, const SmoothFunction& function) {
  return approximate(x * x, 0, split * split, [&](long double square) { return function(std::sqrt(square)); });
}

/// A function that is x**order times an even one, as J and I are, for order 0 or 1.
Val approximate_regular(double order, Val x, double split, const SmoothFunction& function) {
  const Val even = approximate_even(x, split, [&](long double at) { return function(at) / std::pow(at, order); });
  return order == 0 ? even : even * x;
}

/// A function that is log(x) times a regular one, plus an even one over x**order, as Y and K are.
Val approximate_singular(double order, Val x, double split, const SmoothFunction& function,
                         const SmoothFunction& regular) {
  const Val rest = approximate_even(
      x, split, [&](long double at) { return (function(at) - std::log(at) * regular(at)) * std::pow(at, order); });
  return op("aten::xlogy", {approximate_regular(order, x, split, regular), x}) +
         (order == 0 ? rest : rest / op("Abs", {x}));
}

SmoothFunction exact_j(long double order) {
  return [order](long double x) { return std::cyl_bessel_j(order, x); };
}

SmoothFunction exact_y(long double order) {
  return [order](long double x) { return std::cyl_neumann(order, x); };
}

/// The real part of `weight` * (J + iY) beyond `wave_split`: a wave of slowly varying amplitude and phase.
Val wave(long double order, Val x, std::complex<long double> weight) {
  const auto envelope = [&](long double at) {
    return weight * std::complex(exact_j(order)(at), exact_y(order)(at)) * std::polar(std::sqrt(at), -at);
  };
  const Val in_phase = approximate_beyond(x, wave_split, [&](long double at) { return envelope(at).real(); });
  const Val out_of_phase = approximate_beyond(x, wave_split, [&](long double at) { return envelope(at).imag(); });
  return (in_phase * op("Cos", {x}) - out_of_phase * op("Sin", {x})) / op("Sqrt", {x});
}

/// exp(x) * K beyond `decay_split`.
Val scaled_decay(long double order, Val x) {
  const auto limited = [&](long double at) { return std::cyl_bessel_k(order, at) * std::exp(at) * std::sqrt(at); };
  return approximate_beyond(x, decay_split, limited) / op("Sqrt", {x});
}

Results first_kind(const Call& call) {
  const double order = call[0].real();
  const Val x = call[1];
  return where(x < wave_split, approximate_regular(order, x, wave_split, exact_j(order)), wave(order, x, 1));
}

Results second_kind(const Call& call) {
  const double order = call[0].real();
  const Val x = call[1];
  const auto regular = [&](long double at) { return 2 / pi * exact_j(order)(at); };
  const Val near = approximate_singular(order, x, wave_split, exact_y(order), regular);
  return where(x < wave_split, near, wave(order, x, {0, -1}));
}

/// exp(-x) * I.
Results scaled_first_modified(const Call& call) {
  const long double order = call[0].real();
  const Val x = call[1];
  const auto scaled = [&](long double at) { return std::cyl_bessel_i(order, at) * std::exp(-at); };
  const Val near = approximate(x, 0, growth_split, [&](long double at) { return scaled(at) / std::pow(at, order); });
  const Val far = approximate_beyond(x, growth_split, [&](long double at) { return scaled(at) * std::sqrt(at); });
  return where(x < growth_split, order == 0 ? near : near * x, far / op("Sqrt", {x}));
}

/// exp(x) * K.
Results scaled_second_modified(const Call& call) {
  const double order = call[0].real();
  const Val x = call[1];
  const Val near = approximate_singular(
      order, x, decay_split, [&](long double at) { return std::cyl_bessel_k(order, at); },
      [&](long double at) { return (order == 0 ? -1 : 1) * std::cyl_bessel_i(order, at); });
  return where(x < decay_split, near * op("Exp", {x}), scaled_decay(order, x));
}

/// For any x. On each side of 0, Ai is a Bessel function of order 1/3 in z = 2/3 * |x|**1.5.
Results airy(const Call& call) {
  constexpr long double order = 1.0L / 3;
  constexpr long double root3 = std::numbers::sqrt3_v<long double>;
  const auto exact = [](long double at) {
    const long double root = std::sqrt(std::abs(at));
    const long double z = 2 * root * root * root / 3;
    if (at > 0) return root / (pi * root3) * std::cyl_bessel_k(order, z);
    return root / 2 * (exact_j(order)(z) - exact_y(order)(z) / root3);
  };
  const double low = -std::pow(1.5 * wave_split, 2.0 / 3);
  const double high = std::pow(1.5 * decay_split, 2.0 / 3);
  const Val x = call[0];
  const Val size = op("Abs", {x});
  const Val root = op("Sqrt", {size});
  const Val z = size * root * (2.0 / 3);
  const Val left = wave(order, z, {0.5L, 0.5L / root3});
  const Val right = scaled_decay(order, z) * op("Exp", {-z}) / static_cast<double>(pi * root3);
  return where(x > low && x < high, approximate(x, low, high, exact), root * where(x < 0, left, right));
}

const BuiltInRules rules{Phase::lower,
                         {{"core::bessel_j", first_kind},
                          {"core::bessel_y", second_kind},
                          {"core::scaled_bessel_i", scaled_first_modified},
                          {"core::scaled_bessel_k", scaled_second_modified},
                          {"core::airy", airy}}};

}  // namespace
}  // namespace suture

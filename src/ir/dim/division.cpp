// Quotients and remainders of Dims, in a form in which equal ones tend to look alike. A divisor is taken not to be
// zero, since the model would fail if it were.
#include <algorithm>
#include <iterator>
#include <numeric>

#include "ir/dim/expression.hpp"

namespace suture {
namespace {

using Kind = Dim::Expression::Kind;

std::int64_t rounded_down(std::int64_t a, std::int64_t b) { return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0); }
std::int64_t remainder_of(std::int64_t a, std::int64_t b) { return a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0); }

std::optional<Monomial> divided(const Monomial& a, const Monomial& b) {
  if (b.coefficient == -1 && a.coefficient == Interval::lowest) return std::nullopt;
  if (a.coefficient % b.coefficient != 0 || !std::ranges::includes(a.factors, b.factors, sorts_before)) {
    return std::nullopt;
  }
  Monomial quotient{a.coefficient / b.coefficient, {}};
  std::ranges::set_difference(a.factors, b.factors, std::back_inserter(quotient.factors), sorts_before);
  return quotient;
}

/// Long division, if it leaves nothing over.
std::optional<Dim> exact_quotient(Dim a, Dim b) {
  constexpr int max_steps = 32;
  const Monomial leading = terms_of(b).front();
  Dim quotient = 0;
  for (int step = 0; a != 0; ++step) {
    const std::optional<Monomial> next = divided(terms_of(a).front(), leading);
    if (!next || step == max_steps) return std::nullopt;
    const Dim term = sum_of({*next});
    quotient = quotient + term;
    a = a - term * b;
  }
  return quotient;
}

/// The greatest monomial that divides every term.
Monomial common_factor(const Polynomial& terms) {
  Monomial common{0, terms.front().factors};
  for (const Monomial& term : terms) {
    common.coefficient = term.coefficient == Interval::lowest ? 1 : std::gcd(common.coefficient, term.coefficient);
    std::vector<Dim> shared;
    std::ranges::set_intersection(common.factors, term.factors, std::back_inserter(shared), sorts_before);
    common.factors = std::move(shared);
  }
  return common;
}

Dim without_factor(Polynomial terms, const Monomial& factor) {
  for (Monomial& term : terms) term = *divided(term, factor);
  return sum_of(std::move(terms));
}

struct Division {
  Dim whole;
  Dim rest;
};

/// Writes `a` as `whole * divisor + rest`, where the constant term of the rest is below the positive divisor.
Division split_multiples(Dim a, std::int64_t divisor) {
  Polynomial whole;
  Polynomial rest;
  for (Monomial& term : terms_of(a)) {
    if (term.factors.empty()) {
      whole.push_back({rounded_down(term.coefficient, divisor), {}});
      rest.push_back({remainder_of(term.coefficient, divisor), {}});
    } else if (term.coefficient % divisor == 0) {
      whole.push_back({term.coefficient / divisor, std::move(term.factors)});
    } else {
      rest.push_back(std::move(term));
    }
  }
  return {sum_of(std::move(whole)), sum_of(std::move(rest))};
}

bool lies_below(Dim a, Dim limit) { return a.lower_bound() >= 0 && less(a, limit) == true; }

/// Of a rest that `split_multiples` left.
Dim quotient_of_rest(Dim rest, std::int64_t divisor) {
  if (lies_below(rest, divisor)) return 0;
  Polynomial terms = terms_of(rest);
  std::int64_t shared = divisor;
  for (const Monomial& term : terms) {
    if (!term.factors.empty()) shared = std::gcd(shared, term.coefficient);
  }
  if (shared > 1) {
    for (Monomial& term : terms) term.coefficient /= shared;
    return floor_div(sum_of(std::move(terms)), divisor / shared);
  }
  // (x//c + y)//d is (x + y*c)//(c*d), which keeps the sizes of a stack of strided layers short.
  for (const Monomial& term : terms) {
    if (term.coefficient != 1 || term.factors.size() != 1) continue;
    const Dim::Expression& inner = *Dim::Expression::of(term.factors.front());
    if (inner.kind == Kind::floor_div && inner.right.is_constant() && (inner.right * divisor).is_constant()) {
      return floor_div(inner.left + (rest - term.factors.front()) * inner.right, inner.right * divisor);
    }
  }
  return opaque(Kind::floor_div, rest, divisor);
}

Dim quotient_by_expression(Dim a, Dim b) {
  const Polynomial divisor = terms_of(b);
  if (divisor.size() > 1) {
    const Monomial factor = common_factor(divisor);
    if (const auto quotient = exact_quotient(a, without_factor(divisor, factor))) {
      return floor_div(*quotient, sum_of({factor}));
    }
  }
  Polynomial both = terms_of(a);
  both.insert(both.end(), divisor.begin(), divisor.end());
  if (const Monomial shared = common_factor(both); shared != Monomial{}) {
    return floor_div(without_factor(terms_of(a), shared), without_factor(divisor, shared));
  }
  return lies_below(a, b) ? 0 : opaque(Kind::floor_div, a, b);
}

}  // namespace

Dim floor_div(Dim a, Dim b) {
  if (b == 0 || b == Interval::lowest) return Dim::unknown();
  if (a == 0 || b == 1) return a;
  const std::optional<std::int64_t> divisor = b.constant();
  if (!divisor) return quotient_by_expression(a, b);
  if (*divisor < 0) return floor_div(-a, -b);
  if (a.is_constant()) return rounded_down(*a.constant(), *divisor);
  const auto [whole, rest] = split_multiples(a, *divisor);
  return whole + quotient_of_rest(rest, *divisor);
}

Dim ceil_div(Dim a, Dim b) {
  if (!a.is_constant() && b.is_constant() && b.lower_bound() > 0) return floor_div(a + (b - 1), b);
  return -floor_div(-a, b);
}

Dim mod(Dim a, Dim b) {
  if (b == 0 || b == Interval::lowest) return Dim::unknown();
  const std::optional<std::int64_t> divisor = b.constant();
  if (divisor && *divisor < 0) return -mod(-a, -b);
  if (divisor && a.is_constant()) return remainder_of(*a.constant(), *divisor);
  if (!divisor && exact_quotient(a, b)) return 0;
  const Dim rest = divisor ? split_multiples(a, *divisor).rest : a;
  return lies_below(rest, b) ? rest : opaque(Kind::mod, rest, b);
}

}  // namespace suture

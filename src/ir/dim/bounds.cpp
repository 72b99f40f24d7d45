// What can be proved about the order of Dims.
#include <algorithm>

#include "ir/dim/expression.hpp"

namespace suture {
namespace {

using Kind = Dim::Expression::Kind;
constexpr std::int64_t lowest = Interval::lowest;
constexpr std::int64_t highest = Interval::highest;

Interval interval(Dim dim) { return {dim.lower_bound(), dim.upper_bound()}; }

/// Keeps a bound that overflowed from passing for the opposite infinity.
Interval proper(std::int64_t lower, std::int64_t upper) {
  return {std::min(lower, highest - 1), std::max(upper, lowest + 1)};
}

std::int64_t bound_sum(std::int64_t a, std::int64_t b, std::int64_t none) {
  std::int64_t sum = 0;
  return a == none || b == none || __builtin_add_overflow(a, b, &sum) ? none : sum;
}

std::int64_t bound_product(std::int64_t a, std::int64_t b) {
  if (a == 0 || b == 0) return 0;
  std::int64_t product = 0;
  const bool is_infinite = std::min(a, b) == lowest || std::max(a, b) == highest;
  if (is_infinite || __builtin_mul_overflow(a, b, &product)) return (a < 0) == (b < 0) ? highest : lowest;
  return product;
}

Interval operator+(Interval a, Interval b) {
  return proper(bound_sum(a.lower, b.lower, lowest), bound_sum(a.upper, b.upper, highest));
}

Interval operator*(Interval a, Interval b) {
  const auto [lower, upper] = std::minmax({bound_product(a.lower, b.lower), bound_product(a.lower, b.upper),
                                           bound_product(a.upper, b.lower), bound_product(a.upper, b.upper)});
  return proper(lower, upper);
}

Interval sum_bounds(const Polynomial& terms) {
  Interval sum{0, 0};
  for (const Monomial& term : terms) {
    Interval product = proper(term.coefficient, term.coefficient);
    for (const Dim factor : term.factors) product = product * interval(factor);
    sum = sum + product;
  }
  return sum;
}

Interval quotient_bounds(Interval a, Interval b) {
  if (b.lower < 0) return {};
  if (b.lower != b.upper) return {std::min<std::int64_t>(a.lower, 0), std::max<std::int64_t>(a.upper, 0)};
  const auto divide = [&](std::int64_t bound) {
    return bound == lowest || bound == highest ? bound : floor_div(bound, b.lower).lower_bound();
  };
  return {divide(a.lower), divide(a.upper)};
}

/// Where intervals do not decide, tries again with an opaque term replaced by what bounds it, `depth` times over.
/// `budget` limits the total work, which would be cubic in the number of such terms.
bool never_negative(Dim dim, int depth, std::int64_t& budget) {
  if (dim.lower_bound() >= 0) return true;
  if (dim.upper_bound() < 0 || depth == 0) return false;
  const auto holds = [&](Dim other) { return never_negative(other, depth - 1, budget); };
  const Polynomial terms = terms_of(dim);
  for (const Monomial& term : terms) {
    if (term.factors.size() != 1) continue;
    const Dim::Expression& atom = *Dim::Expression::of(term.factors.front());
    if (atom.kind <= Kind::unknown) continue;
    budget -= std::ssize(terms) * std::ssize(terms);
    if (budget < 0) return false;
    const Dim scale = term.coefficient;
    const Dim rest = dim - scale * term.factors.front();
    const bool adds = term.coefficient > 0;
    if (atom.kind == Kind::min || atom.kind == Kind::max) {
      const bool one_is_enough = adds == (atom.kind == Kind::max);
      const bool first = holds(rest + scale * atom.left);
      if (first == one_is_enough ? first : holds(rest + scale * atom.right)) return true;
    } else if (atom.kind == Kind::floor_div && atom.right.is_constant()) {
      const Dim slack = atom.right - 1;
      return holds(rest * atom.right + scale * (adds ? atom.left - slack : atom.left) + slack);
    } else if (atom.kind == Kind::mod && !adds && atom.right.lower_bound() >= 0) {
      return holds(rest + scale * (atom.right - 1));
    }
  }
  return false;
}

bool never_negative(Dim dim) {
  std::int64_t budget = 1000;
  return never_negative(dim, 3, budget);
}

Dim commutative(Kind kind, Dim a, Dim b) { return sorts_before(a, b) ? opaque(kind, a, b) : opaque(kind, b, a); }

bool at_most(Dim a, Dim b) {
  if (a == b || a.upper_bound() <= b.lower_bound()) return true;
  return a.lower_bound() <= b.upper_bound() && never_negative(b - a);
}

bool below(Dim a, Dim b) {
  if (a.upper_bound() < b.lower_bound()) return true;
  return a != b && a.lower_bound() < b.upper_bound() && never_negative(b - a - 1);
}

}  // namespace

Interval bounds_of(const Dim::Expression& expression) {
  const Interval a = interval(expression.left);
  const Interval b = interval(expression.right);
  switch (expression.kind) {
    case Kind::symbol:
    case Kind::fresh: return {0, highest};
    case Kind::floor_div: return quotient_bounds(a, b);
    case Kind::mod: return b.lower >= 0 ? Interval{0, bound_sum(b.upper, -1, highest)} : Interval{};
    case Kind::min: return {std::min(a.lower, b.lower), std::min(a.upper, b.upper)};
    case Kind::max: return {std::max(a.lower, b.lower), std::max(a.upper, b.upper)};
    case Kind::broadcast: return {std::min(a.lower, b.lower) > 0 ? 1 : 0, std::max(a.upper, b.upper)};
    case Kind::sum: return sum_bounds(expression.terms);
    case Kind::unknown: break;
  }
  return {};
}

std::optional<bool> less_or_equal(Dim a, Dim b) {
  if (at_most(a, b)) return true;
  return below(b, a) ? std::optional(false) : std::nullopt;
}

std::optional<bool> less(Dim a, Dim b) {
  const std::optional<bool> opposite = less_or_equal(b, a);
  return opposite ? std::optional(!*opposite) : std::nullopt;
}

std::optional<bool> equal(Dim a, Dim b) {
  if (a == b) return true;
  if (below(a, b) || below(b, a)) return false;
  return at_most(a, b) && at_most(b, a) ? std::optional(true) : std::nullopt;
}

Dim min(Dim a, Dim b) {
  if (at_most(a, b)) return a;
  return at_most(b, a) ? b : commutative(Kind::min, a, b);
}

Dim max(Dim a, Dim b) {
  if (at_most(b, a)) return a;
  return at_most(a, b) ? b : commutative(Kind::max, a, b);
}

}  // namespace suture

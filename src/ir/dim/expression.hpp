#pragma once

#include <limits>

#include "ir/dim/dim.hpp"

// How a Dim is stored. Only the files of this folder look inside one.
namespace suture {

/// A coefficient times a sorted product of atoms, which are the expressions that are no sums.
struct Monomial {
  std::int64_t coefficient = 1;
  std::vector<Dim> factors;

  friend bool operator==(const Monomial&, const Monomial&) = default;
};

/// Highest degree first, so a constant comes last. Zero has no terms.
using Polynomial = std::vector<Monomial>;

/// The limits of int64 stand for no bound.
struct Interval {
  static constexpr std::int64_t lowest = std::numeric_limits<std::int64_t>::min();
  static constexpr std::int64_t highest = std::numeric_limits<std::int64_t>::max();

  std::int64_t lower = lowest;
  std::int64_t upper = highest;
};

struct Dim::Expression {
  enum class Kind : std::uint8_t { symbol, fresh, unknown, floor_div, mod, min, max, broadcast, sum };

  Kind kind = Kind::sum;
  std::string name;
  /// Distinguishes fresh and unknown atoms, in the order in which they were made.
  std::size_t serial = 0;
  Dim left;
  Dim right;
  Polynomial terms;

  // These follow from the above.
  Interval bounds;
  std::size_t digest = 0;
  /// How many leaves it has when written out.
  std::size_t weight = 1;
  bool is_named = true;
  bool holds_unknown = false;

  /// Null for a constant.
  static const Expression* of(Dim dim) { return dim.expression_; }
  /// The one Dim that stands for `expression`.
  static Dim intern(Expression expression);
};

Polynomial terms_of(Dim dim);
/// Takes terms in any order, as long as the factors of each are sorted.
Dim sum_of(Polynomial terms);
/// An atom of two operands, just as given.
Dim opaque(Dim::Expression::Kind kind, Dim left, Dim right);
/// A total order that depends on no address.
bool sorts_before(Dim a, Dim b);
/// The sizes that `dim` is the broadcast of, or else itself alone.
std::vector<Dim> broadcast_members(Dim dim);
Interval bounds_of(const Dim::Expression& expression);

}  // namespace suture

// The normal form of expressions, and the table that keeps one copy of each.
#include "ir/dim/expression.hpp"

#include <algorithm>
#include <compare>
#include <deque>
#include <mutex>
#include <tuple>
#include <unordered_set>

#include "ir/dim/relations.hpp"

namespace suture {
namespace {

using Expression = Dim::Expression;
using Kind = Expression::Kind;

/// Keeps every operation on a Dim quick, and recursion over one shallow.
constexpr std::size_t max_weight = 160;

std::strong_ordering compare(Dim a, Dim b);

std::strong_ordering compare_factors(const Monomial& a, const Monomial& b) {
  if (a.factors.size() != b.factors.size()) return b.factors.size() <=> a.factors.size();
  return std::lexicographical_compare_three_way(a.factors.begin(), a.factors.end(), b.factors.begin(), b.factors.end(),
                                                compare);
}

std::strong_ordering compare_terms(const Monomial& a, const Monomial& b) {
  const auto order = compare_factors(a, b);
  return order != 0 ? order : a.coefficient <=> b.coefficient;
}

std::strong_ordering compare(Dim a, Dim b) {
  if (a == b) return std::strong_ordering::equal;
  const Expression* x = Expression::of(a);
  const Expression* y = Expression::of(b);
  if (!x || !y) return a.constant() <=> b.constant();
  if (x->kind != y->kind) return x->kind <=> y->kind;
  if (x->name != y->name) return x->name <=> y->name;
  if (x->serial != y->serial) return x->serial <=> y->serial;
  if (x->left != y->left) return compare(x->left, y->left);
  if (x->right != y->right) return compare(x->right, y->right);
  return std::lexicographical_compare_three_way(x->terms.begin(), x->terms.end(), y->terms.begin(), y->terms.end(),
                                                compare_terms);
}

std::size_t mix(std::size_t seed, std::size_t value) { return (seed ^ value ^ (seed >> 29)) * 0x9E3779B97F4A7C15ULL; }

void absorb(Expression& whole, Dim part) {
  whole.digest = mix(whole.digest, part.hash());
  const Expression* inner = Expression::of(part);
  whole.weight += inner ? inner->weight : 1;
  whole.is_named = whole.is_named && part.is_named();
  whole.holds_unknown = whole.holds_unknown || !follows_from_sizes(part);
}

void summarize(Expression& expression) {
  expression.digest = mix(static_cast<std::size_t>(expression.kind) + 1, std::hash<std::string>{}(expression.name));
  if (expression.kind == Kind::sum) {
    for (const Monomial& term : expression.terms) {
      expression.digest = mix(expression.digest, term.coefficient);
      for (const Dim factor : term.factors) absorb(expression, factor);
    }
  } else if (expression.kind > Kind::unknown) {
    absorb(expression, expression.left);
    absorb(expression, expression.right);
  }
}

class Table {
 public:
  const Expression* add_distinct(Expression expression) {
    const std::scoped_lock lock(mutex_);
    expression.serial = storage_.size();
    expression.digest = mix(expression.digest, expression.serial);
    expression.is_named = false;
    expression.holds_unknown = expression.kind == Kind::unknown;
    return store(std::move(expression));
  }

  const Expression* find_or_add(Expression expression) {
    const std::scoped_lock lock(mutex_);
    if (const auto found = index_.find(&expression); found != index_.end()) return *found;
    return *index_.insert(store(std::move(expression))).first;
  }

 private:
  struct Hash {
    std::size_t operator()(const Expression* expression) const { return expression->digest; }
  };
  struct Equal {
    bool operator()(const Expression* a, const Expression* b) const {
      return a->kind == b->kind && a->name == b->name && a->left == b->left && a->right == b->right &&
             a->terms == b->terms;
    }
  };

  const Expression* store(Expression expression) {
    expression.bounds = bounds_of(expression);
    return &storage_.emplace_back(std::move(expression));
  }

  std::mutex mutex_;
  std::deque<Expression> storage_;
  std::unordered_set<const Expression*, Hash, Equal> index_;
};

}  // namespace

Dim Expression::intern(Expression expression) {
  static Table& table = *new Table;  // Never destroyed: a Dim may outlive any static.
  summarize(expression);
  if (expression.weight > max_weight) return unknown();
  const bool is_distinct = expression.kind == Kind::fresh || expression.kind == Kind::unknown;
  Dim dim;
  dim.expression_ = is_distinct ? table.add_distinct(std::move(expression)) : table.find_or_add(std::move(expression));
  return dim;
}

Polynomial terms_of(Dim dim) {
  if (dim == 0) return {};
  const Expression* expression = Expression::of(dim);
  if (!expression) return {Monomial{*dim.constant(), {}}};
  return expression->kind == Kind::sum ? expression->terms : Polynomial{Monomial{1, {dim}}};
}

Dim sum_of(Polynomial terms) {
  std::ranges::sort(terms, [](const Monomial& a, const Monomial& b) { return compare_factors(a, b) < 0; });
  Polynomial merged;
  for (Monomial& term : terms) {
    if (merged.empty() || merged.back().factors != term.factors) {
      merged.push_back(std::move(term));
    } else if (__builtin_add_overflow(merged.back().coefficient, term.coefficient, &merged.back().coefficient)) {
      return Dim::unknown();
    }
  }
  std::erase_if(merged, [](const Monomial& term) { return term.coefficient == 0; });
  if (merged.empty()) return 0;
  const Monomial& first = merged.front();
  if (first.factors.empty()) return first.coefficient;
  if (merged.size() == 1 && first.coefficient == 1 && first.factors.size() == 1) return first.factors.front();
  // So that every coefficient can be negated.
  if (std::ranges::count(merged, Interval::lowest, &Monomial::coefficient) > 0) return Dim::unknown();
  return Expression::intern({.terms = std::move(merged)});
}

Dim opaque(Kind kind, Dim left, Dim right) { return Expression::intern({.kind = kind, .left = left, .right = right}); }

bool follows_from_sizes(Dim dim) { return dim.is_constant() || !Expression::of(dim)->holds_unknown; }

bool is_plainer(Dim a, Dim b) {
  const auto obscurity = [](Dim dim) {
    return std::tuple(!follows_from_sizes(dim), !dim.is_named(), dim.is_constant() ? 0 : Expression::of(dim)->weight);
  };
  return obscurity(a) != obscurity(b) ? obscurity(a) < obscurity(b) : !a.is_named() && sorts_before(a, b);
}

bool sorts_before(Dim a, Dim b) { return compare(a, b) < 0; }

}  // namespace suture

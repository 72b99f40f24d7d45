#include "ir/dim/dim.hpp"

#include <algorithm>
#include <iterator>

#include "ir/dim/expression.hpp"
#include "ir/dim/relations.hpp"

namespace suture {
namespace {

using Kind = Dim::Expression::Kind;

void collect_symbols(Dim dim, std::vector<Dim>& found) {
  const Dim::Expression* expression = Dim::Expression::of(dim);
  if (!expression) return;
  if (dim.is_symbol() && std::ranges::find(found, dim) == found.end()) found.push_back(dim);
  collect_symbols(expression->left, found);
  collect_symbols(expression->right, found);
  for (const Monomial& term : expression->terms) {
    for (const Dim factor : term.factors) collect_symbols(factor, found);
  }
}

}  // namespace

Dim Dim::symbol(std::string_view name) { return Expression::intern({.kind = Kind::symbol, .name = std::string(name)}); }
Dim Dim::fresh() { return Expression::intern({.kind = Kind::fresh}); }
Dim Dim::unknown() { return Expression::intern({.kind = Kind::unknown}); }

bool Dim::is_symbol() const { return expression_ && expression_->kind <= Kind::fresh; }
bool Dim::is_named() const { return !expression_ || expression_->is_named; }
std::int64_t Dim::lower_bound() const { return expression_ ? expression_->bounds.lower : constant_; }
std::int64_t Dim::upper_bound() const { return expression_ ? expression_->bounds.upper : constant_; }
std::size_t Dim::hash() const { return expression_ ? expression_->digest : static_cast<std::size_t>(constant_); }

std::vector<Dim> Dim::symbols() const {
  std::vector<Dim> found;
  collect_symbols(*this, found);
  return found;
}

Dim Dim::substitute(const std::function<Dim(Dim)>& replacement) const {
  if (!expression_ || expression_->kind == Kind::unknown) return *this;
  if (is_symbol()) return replacement(*this);
  const Dim left = expression_->left.substitute(replacement);
  const Dim right = expression_->right.substitute(replacement);
  switch (expression_->kind) {
    case Kind::floor_div: return floor_div(left, right);
    case Kind::mod: return mod(left, right);
    case Kind::min: return min(left, right);
    case Kind::max: return max(left, right);
    case Kind::broadcast: return broadcast(left, right);
    default: break;
  }
  Dim sum = 0;
  for (const Monomial& term : expression_->terms) {
    Dim product = term.coefficient;
    for (const Dim factor : term.factors) product = product * factor.substitute(replacement);
    sum = sum + product;
  }
  return sum;
}

Dim operator+(Dim a, Dim b) {
  if (a == 0 || b == 0) return a == 0 ? b : a;
  if (a.is_constant() && b.is_constant()) {
    std::int64_t sum = 0;
    return __builtin_add_overflow(*a.constant(), *b.constant(), &sum) ? Dim::unknown() : sum;
  }
  Polynomial terms = terms_of(a);
  std::ranges::move(terms_of(b), std::back_inserter(terms));
  return sum_of(std::move(terms));
}

Dim operator-(Dim a) { return a * -1; }
Dim operator-(Dim a, Dim b) { return a == b ? 0 : a + -b; }

Dim operator*(Dim a, Dim b) {
  if (a == 1 || b == 1) return a == 1 ? b : a;
  if (a.is_constant() && b.is_constant()) {
    std::int64_t product = 0;
    return __builtin_mul_overflow(*a.constant(), *b.constant(), &product) ? Dim::unknown() : product;
  }
  const Polynomial right = terms_of(b);
  Polynomial products;
  for (const Monomial& x : terms_of(a)) {
    for (const Monomial& y : right) {
      Monomial& product = products.emplace_back();
      if (__builtin_mul_overflow(x.coefficient, y.coefficient, &product.coefficient)) return Dim::unknown();
      std::ranges::merge(x.factors, y.factors, std::back_inserter(product.factors), sorts_before);
    }
  }
  return sum_of(std::move(products));
}

Dim element_count(const Shape& shape) {
  Dim count = 1;
  for (const Dim size : shape) count = count * size;
  return count;
}

std::optional<std::vector<std::int64_t>> constant_sizes(const Shape& shape) {
  if (!std::ranges::all_of(shape, &Dim::is_constant)) return std::nullopt;
  std::vector<std::int64_t> sizes;
  sizes.reserve(shape.size());
  for (const Dim size : shape) sizes.push_back(*size.constant());
  return sizes;
}

}  // namespace suture

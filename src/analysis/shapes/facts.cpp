#include "analysis/shapes/facts.hpp"

#include <algorithm>
#include <utility>

#include "ir/dim/relations.hpp"

namespace suture::inference {

Dim Facts::equate(Dim a, Dim b) {
  a = resolved(a);
  b = resolved(b);
  if (a == b) return a;
  if (is_plainer(b, a)) std::swap(a, b);
  if (b.is_symbol() && std::ranges::count(a.symbols(), b) == 0) bind(b, a);
  return a;
}

void Facts::bind(Dim symbol, Dim value) const {
  Dim& slot = bindings_.try_emplace(symbol, symbol).first->second;
  bound_.emplace_back(symbol, std::exchange(slot, value));
}

void Facts::note_size(Dim dim) {
  if (dim.lower_bound() < 0 && sizes_.insert(dim).second) noted_.push_back(dim);
}

Dim Facts::resolved(Dim dim) const {
  if (bindings_.empty() || dim.is_constant()) return dim;
  std::vector<Dim> chain;
  for (; bindings_.contains(dim); dim = bindings_.at(dim)) chain.push_back(dim);
  // Shortening the chain keeps a long run of equalities from taking quadratic time.
  for (std::size_t index = 0; index + 1 < chain.size(); ++index) bind(chain[index], dim);
  if (dim.is_symbol() || std::ranges::none_of(dim.symbols(), [&](Dim symbol) { return bindings_.contains(symbol); })) {
    return dim;
  }
  const Dim replaced = dim.substitute([&](Dim symbol) { return resolved(symbol); });
  return follows_from_sizes(replaced) ? replaced : dim;
}

void Facts::resolve(Type& type) const {
  for (auto* dims : {&type.shape, &type.contents}) {
    if (!*dims) continue;
    for (Dim& dim : **dims) dim = resolved(dim);
  }
}

Facts::Scope::~Scope() {
  for (; facts_.bound_.size() > bound_; facts_.bound_.pop_back()) {
    const auto [symbol, earlier] = facts_.bound_.back();
    facts_.bindings_.erase(symbol);
    if (earlier != symbol) facts_.bindings_.emplace(symbol, earlier);
  }
  for (; facts_.noted_.size() > noted_; facts_.noted_.pop_back()) facts_.sizes_.erase(facts_.noted_.back());
}

}  // namespace suture::inference

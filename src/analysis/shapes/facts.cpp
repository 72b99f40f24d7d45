#include "analysis/shapes/facts.hpp"

#include <algorithm>

#include "ir/dim/relations.hpp"

namespace suture::inference {

Dim Facts::equate(Dim a, Dim b) {
  a = resolved(a);
  b = resolved(b);
  if (a == b) return a;
  if (is_plainer(b, a)) std::swap(a, b);
  if (b.is_symbol() && std::ranges::count(a.symbols(), b) == 0) {
    bindings_.emplace(b, a);
    bound_.push_back(b);
  }
  return a;
}

void Facts::note_size(Dim dim) {
  if (dim.lower_bound() < 0 && sizes_.insert(dim).second) noted_.push_back(dim);
}

Dim Facts::resolved(Dim dim) const {
  if (bindings_.empty() || dim.is_constant()) return dim;
  for (auto found = bindings_.find(dim); found != bindings_.end(); found = bindings_.find(dim)) dim = found->second;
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
  for (; facts_.bound_.size() > bound_; facts_.bound_.pop_back()) facts_.bindings_.erase(facts_.bound_.back());
  for (; facts_.noted_.size() > noted_; facts_.noted_.pop_back()) facts_.sizes_.erase(facts_.noted_.back());
}

}  // namespace suture::inference

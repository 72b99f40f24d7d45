#pragma once

#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "ir/type.hpp"

namespace suture::inference {

/// What must be true of the sizes, if the nodes seen so far have run without failing.
class Facts {
 public:
  /// Notes that two sizes are equal, and gives the plainer of them.
  Dim equate(Dim a, Dim b);
  /// Notes that `dim` is the size of some tensor, and so is not negative even if it reads `height-2`.
  void note_size(Dim dim);
  bool is_never_negative(Dim dim) const { return dim.lower_bound() >= 0 || sizes_.contains(dim); }

  bool has_equalities() const { return !bindings_.empty(); }
  /// With each symbol replaced by what it is known to equal.
  Dim resolved(Dim dim) const;
  void resolve(Type& type) const;

  /// What is learned while it lives is forgotten afterwards, since a branch or a loop body may not run.
  class Scope {
   public:
    explicit Scope(Facts& facts) : facts_(facts), bound_(facts.bound_.size()), noted_(facts.noted_.size()) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();
    bool has_equalities() const { return facts_.bound_.size() > bound_; }

   private:
    Facts& facts_;
    std::size_t bound_;
    std::size_t noted_;
  };

 private:
  void bind(Dim symbol, Dim value) const;

  mutable std::unordered_map<Dim, Dim> bindings_;
  std::unordered_set<Dim> sizes_;
  /// The changes to the two above in order, for a Scope to undo. Each symbol comes with its earlier binding, or itself.
  mutable std::vector<std::pair<Dim, Dim>> bound_;
  std::vector<Dim> noted_;
};

}  // namespace suture::inference

#pragma once

#include <memory>

#include "rewrite/builder/build.hpp"

// The steps of building an If or a Loop, for `if_else` and `loop`, and for lowering a model's own control flow.
namespace suture {

/// A graph that is being built inside the current one, with what it is to give.
struct Block {
  std::unique_ptr<Graph> graph;
  Vals results;

  /// Runs `build` with the builder at the end of a new graph.
  static Block of(const std::function<Vals()>& build);
};

/// Adds an If whose results are tensors, numbers or sequences, of the same dtype on both sides.
Vals build_if(Val condition, Block then_side, Block else_side);

/// What a Loop carries from one iteration to the next.
class Carried {
 public:
  explicit Carried(Val initial);

  Val initial() const { return initial_; }
  /// Adds the body's input for it.
  Val enter(Graph& body) const;
  /// Makes its type hold `next` too. Says whether it changed, in which case the body must be built again.
  bool widen(Val next);
  /// For a sequence that starts empty: its elements are as those of `filled`.
  void fill_with(Val filled);
  /// `stored` as a Val of the kind that it started as.
  Val view(Value& stored) const;
  /// Its type after the loop.
  Type last_type() const { return join(type_, first_type_); }

 private:
  Val initial_;
  Type first_type_;
  Type type_;
};

/// Adds the two inputs that every Loop body starts with. Returns the iteration's number and the condition.
std::pair<Val, Val> enter_loop(Graph& body);

/// Adds a Loop. The body gives the next condition, then the carried values, then the stacked ones. `count` and
/// `condition` may be None. Returns the carried and stacked results.
Vals build_loop(Val count, Val condition, const std::vector<Carried>& carried, Block body);

}  // namespace suture

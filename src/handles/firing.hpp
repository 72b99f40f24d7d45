#pragma once

#include <exception>
#include <functional>
#include <memory>

#include "handles/state.hpp"
#include "ir/destruction_watch.hpp"
#include "rewrite/builder/builder.hpp"
#include "suture/graph/errors.hpp"
#include "suture/graph/rules.hpp"

namespace suture::graph::detail {

/// Carries what a script's function threw past the engine, which takes some exceptions for its own.
struct Escape {
  std::exception_ptr thrown;
};

/// One call of a script's function by a rule. It lends the engine's Vals and nodes, and takes them back when it ends.
class Firing {
 public:
  /// Calls `function` within a Firing, and gives its results to the engine.
  static Vals run(const std::function<Operands(Firing&)>& function);

  /// Calls the engine for the innermost function that is running on this thread. If that fails, nothing stays built.
  template <class Action>
  static auto serve(const Action& action) {
    Firing& firing = current();
    const Builder::Mark mark = Builder::current().mark();
    try {
      return action(firing);
    } catch (...) {
      Builder::current().roll_back(mark);
      rethrow_for_script();
    }
  }

  Firing(const Firing&) = delete;
  Firing& operator=(const Firing&) = delete;
  ~Firing();

  Operand lend(Val val);
  Operands lend(const Vals& vals);
  /// Throws StaleHandle for one that another Firing lent.
  Val operator[](const Operand& operand) const;
  Vals operator[](const Operands& operands) const;
  /// Gives handles that only look.
  State& view() { return *view_; }

 private:
  Firing();
  static Firing& current();
  [[noreturn]] static void rethrow_for_script();

  std::uint64_t serial_;
  Firing* outer_;
  int depth_;
  Vals lent_;
  std::shared_ptr<State> view_;
  DestructionWatch watch_;
};

}  // namespace suture::graph::detail

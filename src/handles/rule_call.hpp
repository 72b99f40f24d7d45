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

/// Wraps an exception from a user's function, so that the engine does not catch it as one of its own.
struct Escape {
  std::exception_ptr thrown;
};

/// One call of a user's rule function. The operands and handles given to the function are valid only until it returns.
class RuleCall {
 public:
  /// Calls `function` within a RuleCall, and unwraps its results.
  static Vals run(const std::function<Operands(RuleCall&)>& function);

  /// Runs `action` for the innermost rule function on this thread. If it throws, the nodes that it built are removed.
  template <class Action>
  static auto serve(const Action& action) {
    RuleCall& rule_call = current();
    const Builder::Mark mark = Builder::current().mark();
    try {
      return action(rule_call);
    } catch (...) {
      Builder::current().roll_back(mark);
      rethrow_for_script();
    }
  }

  RuleCall(const RuleCall&) = delete;
  RuleCall& operator=(const RuleCall&) = delete;
  ~RuleCall();

  Operand wrap(Val val);
  Operands wrap(const Vals& vals);
  /// Throws StaleHandle for an operand of another RuleCall.
  Val operator[](const Operand& operand) const;
  Vals operator[](const Operands& operands) const;
  /// The source of read-only handles.
  State& view() { return *view_; }

 private:
  RuleCall();
  static RuleCall& current();
  [[noreturn]] static void rethrow_for_script();

  std::uint64_t serial_;
  RuleCall* outer_;
  int depth_;
  Vals wrapped_;
  std::shared_ptr<State> view_;
  DestructionWatch watch_;
};

}  // namespace suture::graph::detail

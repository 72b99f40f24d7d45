#include "handles/rule_call.hpp"

#include <algorithm>
#include <atomic>

#include "support/fail.hpp"

namespace suture::graph::detail {
namespace {

thread_local RuleCall* innermost = nullptr;
std::atomic<std::uint64_t> last_serial = 0;

/// A rule's function may run a pass with more such rules. Without a limit, that could overflow the stack.
constexpr int max_depth = 100;

[[noreturn]] void reject_stale_operand() {
  throw StaleHandle("operands can be used and built only while the rule's function that has them is running");
}

}  // namespace

RuleCall::RuleCall()
    : serial_(++last_serial),
      outer_(innermost),
      depth_(outer_ != nullptr ? outer_->depth_ + 1 : 1),
      view_(std::make_shared<State>("from within a rule, which changes it only by what it returns")),
      watch_([this](const void* part) { view_->forget(part); }) {
  innermost = this;
}

RuleCall::~RuleCall() {
  innermost = outer_;
  view_->forget_all();
}

Vals RuleCall::run(const std::function<Operands(RuleCall&)>& function) {
  RuleCall rule_call;
  if (rule_call.depth_ > max_depth) fail(Status::usage, "the functions of rules call each other without end");
  try {
    return rule_call[function(rule_call)];
  } catch (const Decline& declined) {
    decline(declined.what());
  } catch (const Declined&) {
    throw;
  } catch (...) {
    throw Escape{std::current_exception()};
  }
}

RuleCall& RuleCall::current() {
  if (innermost == nullptr) reject_stale_operand();
  return *innermost;
}

void RuleCall::rethrow_for_script() {
  try {
    throw;
  } catch (const Declined& declined) {
    throw Decline(declined.reason);
  } catch (const Escape& escape) {
    std::rethrow_exception(escape.thrown);
  } catch (const std::logic_error&) {
    throw Decline("the arguments do not fit each other");
  }
}

Operand RuleCall::wrap(Val val) {
  Operand operand;
  if (val.is_none()) return operand;
  operand.call_serial_ = serial_;
  operand.index_ = wrapped_.size();
  wrapped_.push_back(val);
  return operand;
}

Operands RuleCall::wrap(const Vals& vals) {
  Operands operands;
  for (const Val val : vals) operands.push_back(wrap(val));
  return operands;
}

Val RuleCall::operator[](const Operand& operand) const {
  if (operand.call_serial_ == 0) return {};
  if (operand.call_serial_ != serial_) reject_stale_operand();
  return wrapped_[operand.index_];
}

Vals RuleCall::operator[](const Operands& operands) const {
  Vals vals;
  for (const Operand& operand : operands) vals.push_back((*this)[operand]);
  return vals;
}

}  // namespace suture::graph::detail

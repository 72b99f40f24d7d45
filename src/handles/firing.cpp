#include "handles/firing.hpp"

#include <algorithm>
#include <atomic>

#include "support/fail.hpp"

namespace suture::graph::detail {
namespace {

thread_local Firing* innermost = nullptr;
std::atomic<std::uint64_t> last_serial = 0;

/// Functions that each run a pass with the next would overflow the stack.
constexpr int max_depth = 100;

[[noreturn]] void reject_outsider() {
  throw StaleHandle("operands can be used and built only while the rule's function that has them is running");
}

}  // namespace

Firing::Firing()
    : serial_(++last_serial),
      outer_(innermost),
      depth_(outer_ != nullptr ? outer_->depth_ + 1 : 1),
      view_(std::make_shared<State>("from within a rule, which changes it only by what it returns")),
      watch_([this](const void* part) { view_->forget(part); }) {
  innermost = this;
}

Firing::~Firing() {
  innermost = outer_;
  view_->forget_all();
}

Vals Firing::run(const std::function<Operands(Firing&)>& function) {
  Firing firing;
  if (firing.depth_ > max_depth) fail(Status::usage, "the functions of rules call each other without end");
  try {
    return firing[function(firing)];
  } catch (const Decline& declined) {
    decline(declined.what());
  } catch (const Declined&) {
    throw;
  } catch (...) {
    throw Escape{std::current_exception()};
  }
}

Firing& Firing::current() {
  if (innermost == nullptr) reject_outsider();
  return *innermost;
}

void Firing::rethrow_for_script() {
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

Operand Firing::lend(Val val) {
  Operand operand;
  if (val.is_none()) return operand;
  operand.firing_ = serial_;
  operand.index_ = lent_.size();
  lent_.push_back(val);
  return operand;
}

Operands Firing::lend(const Vals& vals) {
  Operands operands;
  for (const Val val : vals) operands.push_back(lend(val));
  return operands;
}

Val Firing::operator[](const Operand& operand) const {
  if (operand.firing_ == 0) return {};
  if (operand.firing_ != serial_) reject_outsider();
  return lent_[operand.index_];
}

Vals Firing::operator[](const Operands& operands) const {
  Vals vals;
  for (const Operand& operand : operands) vals.push_back((*this)[operand]);
  return vals;
}

}  // namespace suture::graph::detail

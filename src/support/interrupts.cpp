#include "support/interrupts.hpp"

#include <array>

namespace suture {
namespace {

constexpr auto interrupts = std::to_array({SIGINT, SIGTERM, SIGHUP});

}  // namespace

void on_interrupt(void (*clean_up)()) {
  static void (*const action)() = clean_up;
  const auto handler = [](int number) {
    action();
    std::signal(number, SIG_DFL);
    std::raise(number);
  };
  for (const int number : interrupts) {
    // One that is ignored, as under nohup, stays so.
    if (std::signal(number, handler) == SIG_IGN) std::signal(number, SIG_IGN);
  }
}

DeferredInterrupts::DeferredInterrupts() {
  sigset_t before{};
  ::sigemptyset(&blocked_);
  ::pthread_sigmask(SIG_BLOCK, nullptr, &before);
  for (const int number : interrupts) {
    if (::sigismember(&before, number) == 0) ::sigaddset(&blocked_, number);
  }
  ::pthread_sigmask(SIG_BLOCK, &blocked_, nullptr);
}

DeferredInterrupts::~DeferredInterrupts() { ::pthread_sigmask(SIG_UNBLOCK, &blocked_, nullptr); }

}  // namespace suture

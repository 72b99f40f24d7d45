#pragma once

#include <csignal>

// Ctrl-C, and the two other signals that ask a program to stop, must not leave temporary files behind.
namespace suture {

/// Makes those signals call `clean_up`, which must be safe in a signal handler, before they end the process.
void on_interrupt(void (*clean_up)());

/// Holds those signals back on this thread for as long as it lives.
class DeferredInterrupts {
 public:
  DeferredInterrupts();
  DeferredInterrupts(const DeferredInterrupts&) = delete;
  DeferredInterrupts& operator=(const DeferredInterrupts&) = delete;
  ~DeferredInterrupts();

 private:
  /// Without those that were already blocked.
  sigset_t blocked_{};
};

}  // namespace suture

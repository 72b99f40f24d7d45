#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "formats/exchange/exchange.hpp"
#include "support/process.hpp"
#include "support/temporary_folder.hpp"

// Models run in a process of their own, because made-up inputs can make one crash, loop forever or exhaust memory.
namespace suture {

using exchange::NamedTensor;
using exchange::RunResult;
using exchange::Tensors;

/// 0 is no limit.
struct RunLimits {
  /// For each call. Loading the model may take ten times as long.
  int cpu_seconds = 0;
  std::uint64_t memory_bytes = 0;
};

/// One model, in a process of its own.
class Worker {
 public:
  Worker() = default;
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  virtual ~Worker() = default;

  /// Makes the calls in a row, starting from the state that the model was saved in. The results end at the first
  /// failure, which may be a crash or a limit. Without calls, it at most loads the model.
  virtual std::vector<RunResult> run_in_a_row(const std::vector<Tensors>& calls) = 0;
  RunResult run(const Tensors& inputs) { return run_in_a_row({inputs}).front(); }
  /// Empty if the model loads.
  std::string load_failure();
};

/// One of suture's own programs, which keeps the model loaded. It starts on first use, and again after a crash.
class HelperWorker : public Worker {
 public:
  /// `command` must end up in `serve_runs`, which takes two more arguments. `subject` names the model in errors.
  HelperWorker(std::vector<std::string> command, std::string subject, RunLimits limits);

  std::vector<RunResult> run_in_a_row(const std::vector<Tensors>& calls) override;

 private:
  std::string describe_crash(int signal) const;

  std::vector<std::string> command_;
  std::string subject_;
  RunLimits limits_;
  TemporaryFolder folder_;
  std::string mailbox_;
  std::optional<Process> process_;
};

/// Makes one call of a model.
using Runner = std::function<Tensors(const Tensors&)>;

/// The program's side of a HelperWorker. `reset` returns the model in its saved state, and is called for each request.
void serve_runs(std::span<const std::string, 2> arguments, const std::function<Runner()>& reset);

/// Throws the Error that one of suture's programs printed to `log` before it exited with `code`.
[[noreturn]] void rethrow_logged_error(const std::string& log, int code, const std::string& subject);

}  // namespace suture

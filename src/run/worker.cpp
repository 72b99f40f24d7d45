// A request and its answer pass through one file, the mailbox.

#include "run/worker.hpp"

#include <sys/time.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <utility>

#include "support/fail.hpp"

namespace suture {
namespace {

/// SIGPROF ends the process when the time is up. 0 stops the timer.
void limit_cpu_time(int seconds) {
  const itimerval timer{.it_value = {.tv_sec = seconds}};
  ::setitimer(ITIMER_PROF, &timer, nullptr);
}

std::vector<RunResult> answer(const std::vector<RunResult>& calls, const std::function<Runner()>& reset,
                              int cpu_seconds) {
  std::vector<RunResult> results;
  try {
    limit_cpu_time(10 * cpu_seconds);
    const Runner run = reset();
    for (const RunResult& call : calls) {
      limit_cpu_time(cpu_seconds);
      results.push_back({run(call.tensors)});
    }
  } catch (const std::exception& error) {
    results.push_back({.failure = *error.what() != '\0' ? error.what() : "it raises an exception"});
  }
  limit_cpu_time(0);
  return results;
}

}  // namespace

HelperWorker::HelperWorker(std::vector<std::string> command, std::string subject, RunLimits limits)
    : command_(std::move(command)), subject_(std::move(subject)), limits_(limits) {}

std::vector<RunResult> HelperWorker::run_in_a_row(const std::vector<Tensors>& calls) {
  const std::string log = folder_.file("log");
  if (!process_ || !process_->is_running()) {
    // A forked copy of this process shares the folder, but starts its own worker.
    mailbox_ = folder_.file(fmt::format("{}.onnx", ::getpid()));
    std::vector<std::string> command = command_;
    command.insert(command.end(), {mailbox_, std::to_string(limits_.cpu_seconds)});
    process_.emplace(command, Process::Options{log, log, limits_.memory_bytes, true});
  }
  std::vector<RunResult> request(calls.size());
  std::ranges::transform(calls, request.begin(), [](const Tensors& inputs) { return RunResult{inputs}; });
  exchange::write_runs(request, mailbox_);
  if (process_->request()) return exchange::read_runs(mailbox_);

  const Process::Exit exit = process_->wait();
  process_.reset();
  if (exit.signal == 0) rethrow_logged_error(log, exit.code, subject_);
  return {{.failure = describe_crash(exit.signal)}};
}

std::string Worker::load_failure() {
  const std::vector<RunResult> results = run_in_a_row({});
  return results.empty() ? "" : results.front().failure;
}

std::string HelperWorker::describe_crash(int signal) const {
  if (signal == SIGPROF) return fmt::format("it does not finish within {} s", limits_.cpu_seconds);
  return fmt::format("it crashes the runtime ({}){}", ::strsignal(signal),
                     signal == SIGFPE ? ", as happens when integers are divided by zero" : "");
}

void serve_runs(std::span<const std::string, 2> arguments, const std::function<Runner()>& reset) {
  const std::string& mailbox = arguments[0];
  exit_with_client();
  while (await_request()) {
    exchange::write_runs(answer(exchange::read_runs(mailbox), reset, std::stoi(arguments[1])), mailbox);
    reply();
  }
}

void rethrow_logged_error(const std::string& log, int code, const std::string& subject) {
  const std::shared_ptr<const File> file = File::open(log);
  const std::uint64_t length = std::min<std::uint64_t>(file->size(), 4000);
  std::string text = file->read(file->size() - length, length);
  text.erase(text.find_last_not_of('\n') + 1);
  const std::size_t mark = text.rfind(exchange::failure_mark);
  const std::string cause = mark != std::string::npos
                                ? text.substr(mark + exchange::failure_mark.size())
                                : "a helper program of suture could not run. " + text.substr(text.rfind('\n') + 1);
  const auto status = static_cast<Status>(code);
  fail(status == Status::model || status == Status::usage ? status : Status::file, "{}",
       cause.starts_with(subject) ? cause : fmt::format("{}: {}", subject, cause));
}

}  // namespace suture

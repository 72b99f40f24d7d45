#include "run/isolated.hpp"

#include <sys/prctl.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "support/fail.hpp"
#include "support/temporary_folder.hpp"

namespace suture {
namespace {

using exchange::Trial;

void limit_cpu_time(int seconds) {
  const itimerval timer{.it_value = {.tv_sec = seconds}};
  ::setitimer(ITIMER_PROF, &timer, nullptr);
}

Trial attempt(const Trial& trial, const Runner& run) {
  try {
    return {run(trial)};
  } catch (const std::exception& error) {
    return {.failure = *error.what() != '\0' ? error.what() : "it raises an exception"};
  }
}

std::string cause_of_death(int status, int cpu_seconds) {
  if (!WIFSIGNALED(status))
    fail(Status::file, "cannot write to the temporary folder. Set TMPDIR to one that has room.");
  if (WTERMSIG(status) == SIGPROF) return fmt::format("it does not finish within {} s", cpu_seconds);
  return fmt::format("it crashes ({})", ::strsignal(WTERMSIG(status)));
}

}  // namespace

int run_in_child(const std::function<void()>& work) {
  const pid_t child = ::fork();
  if (child < 0) fail(Status::file, "cannot start a process: {}", std::strerror(errno));
  if (child == 0) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    try {
      work();
    } catch (...) {
      ::_exit(1);
    }
    ::_exit(0);
  }
  int status = 0;
  while (::waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  return status;
}

std::vector<Trial> run_isolated(const std::vector<Trial>& trials, int cpu_seconds, const Runner& run) {
  const TemporaryFolder folder;
  const auto result_path = [&](std::size_t index) { return folder.file(fmt::format("{}.onnx", index)); };
  std::vector<Trial> results;
  while (results.size() < trials.size()) {
    const int status = run_in_child([&] {
      for (std::size_t index = results.size(); index < trials.size(); ++index) {
        limit_cpu_time(cpu_seconds);
        const Trial result = attempt(trials[index], run);
        limit_cpu_time(0);
        exchange::write_trials({result}, result_path(index));
      }
    });
    while (::access(result_path(results.size()).c_str(), F_OK) == 0) {
      results.push_back(exchange::read_trials(result_path(results.size())).at(0));
    }
    if (results.size() < trials.size()) results.push_back({.failure = cause_of_death(status, cpu_seconds)});
  }
  return results;
}

}  // namespace suture

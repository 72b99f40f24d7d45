// Requests and answers are files. A byte on the socket says that one is ready, and its closing that the other side is
// gone.

#include "run/worker.hpp"

#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <optional>

#include "run/session.hpp"
#include "support/fail.hpp"

namespace suture::graph::detail {
namespace {

using exchange::Trial;

bool notify(int socket) { return ::send(socket, "", 1, MSG_NOSIGNAL) == 1; }

bool await_notice(int socket) {
  char byte = 0;
  ssize_t count = 0;
  while ((count = ::read(socket, &byte, 1)) < 0 && errno == EINTR) continue;
  return count == 1;
}

std::string letter_of(const TemporaryFolder& folder, pid_t parent) {
  return folder.file(fmt::format("{}.onnx", parent));
}

/// Leaves the child with none of the script's open files and signal handlers, and gives its socket's new number.
int detach(int socket) {
  constexpr int kept = STDERR_FILENO + 1;
  constexpr int close_range_call = 436;  // On every architecture; older headers lack it.
  for (int number = 1; number < NSIG; ++number) std::signal(number, SIG_DFL);
  ::dup2(socket, kept);
  ::syscall(close_range_call, kept + 1, ~0U, 0);
  return kept;
}

Trial outputs_of(const Session& session, const Trial& inputs) {
  Session::Feed feed;
  for (const auto& [name, tensor] : inputs.tensors) feed.emplace(name, tensor);
  Trial outputs;
  for (Tensor& tensor : session.run(feed)) outputs.tensors.push_back({"", std::move(tensor)});
  return outputs;
}

}  // namespace

Worker::Worker(std::string path) : path_(std::move(path)) { start(); }

Trial Worker::run(const Trial& inputs) {
  if (child_ != 0 && (parent_ != ::getpid() || ::waitpid(child_, nullptr, WNOHANG) != 0)) child_ = 0;
  if (child_ == 0) start();
  exchange::write_trials({inputs}, letter_of(folder_, parent_));
  notify(socket_);
  return await_answer();
}

void Worker::start() {
  stop();
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    fail(Status::file, "cannot start a process: {}", std::strerror(errno));
  parent_ = ::getpid();
  socket_ = ends[0];
  const pid_t child = ::fork();
  if (child == 0) {
    ::close(ends[0]);
    serve(detach(ends[1]));
  }
  ::close(ends[1]);
  if (child < 0) fail(Status::file, "cannot start a process: {}", std::strerror(errno));
  child_ = child;
  try {
    await_answer();
  } catch (...) {
    stop();
    throw;
  }
}

void Worker::stop() {
  if (socket_ >= 0) ::close(std::exchange(socket_, -1));
  // Only a child that is still ours to wait for: the number of one that is gone may be another process's by now.
  const pid_t child = std::exchange(child_, 0);
  if (child == 0 || ::waitpid(child, nullptr, WNOHANG) != 0) return;
  ::kill(child, SIGKILL);
  ::waitpid(child, nullptr, 0);
}

void Worker::serve(int socket) const {
  const std::string letter = letter_of(folder_, parent_);
  std::optional<Session> session;
  const auto answer = [&]() -> Trial {
    try {
      if (session) return outputs_of(*session, exchange::read_trials(letter).at(0));
      session.emplace(path_);
      return {};
    } catch (const std::exception& error) {
      return {.failure = error.what()};
    }
  };
  try {
    do {
      exchange::write_trials({answer()}, letter);
    } while (notify(socket) && await_notice(socket));
  } catch (...) {
    ::_exit(1);
  }
  ::_exit(0);
}

Trial Worker::await_answer() {
  if (!await_notice(socket_)) {
    int status = 0;
    ::waitpid(std::exchange(child_, 0), &status, 0);
    if (!WIFSIGNALED(status))
      fail(Status::file, "cannot write to the temporary folder. Set TMPDIR to one that has room.");
    fail(Status::model, "ONNX Runtime crashed on the model ({}){}", ::strsignal(WTERMSIG(status)),
         WTERMSIG(status) == SIGFPE ? ", as it does when integers are divided by zero" : "");
  }
  Trial answer = exchange::read_trials(letter_of(folder_, parent_)).at(0);
  if (!answer.failure.empty()) fail(Status::model, "{}", answer.failure);
  return answer;
}

}  // namespace suture::graph::detail

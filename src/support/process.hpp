#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace suture {

/// A running program. It is killed when this object is destroyed, and does not outlive this process.
class Process {
 public:
  struct Options {
    /// The files that take its standard output and its standard error. They may be the same.
    std::string output;
    std::string errors;
    /// 0 is no limit.
    std::uint64_t memory_bytes = 0;
    /// Whether it takes requests with `await_request`. Any other program ends with the thread that started it.
    bool is_server = false;
  };

  /// One of the two is 0.
  struct Exit {
    int code = 0;
    int signal = 0;
  };

  /// `command` begins with the program's path. Throws an Error if it cannot be started.
  Process(const std::vector<std::string>& command, const Options& options);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  /// False in a process that was forked from the one that started it.
  bool is_running();
  Exit wait();
  bool ends_within(std::chrono::milliseconds time);
  /// Lets a program that reads its standard input find the end of it.
  void close_input();

  /// Wakes a server, and waits for its `reply`. Returns false if it ends instead.
  bool request() { return wake() && take_reply(); }
  // The steps of a request, for a client that does not wait forever.
  bool wake();
  /// Whether `take_reply` would return at once.
  bool answers_within(std::chrono::milliseconds time);
  bool take_reply();

 private:
  struct Child;
  std::unique_ptr<Child> child_;
};

// The server's side of `Process::request`.

/// Ends this process as soon as its client is gone, even in the middle of a request.
void exit_with_client();
/// Returns false if the client is gone.
bool await_request();
void reply();

bool is_program(const std::string& path);
/// Looks for a name without a slash on PATH, as a shell does.
std::optional<std::string> find_program(const std::string& name);
/// Looks for one of suture's own programs, near the program or library that holds this code.
std::optional<std::string> find_own_program(std::string_view name);
/// The folder where that search starts.
std::string own_folder();

/// Looks in the environment that suture's libraries come from, which need not be active.
std::optional<std::string> find_environment_program(const std::string& name);

}  // namespace suture

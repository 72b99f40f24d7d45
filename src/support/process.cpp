#include "support/process.hpp"

#define BOOST_PROCESS_USE_STD_FS
// Nothing here waits asynchronously, so Boost needs neither a recent kernel nor a handler for SIGCHLD.
#define BOOST_PROCESS_V2_DISABLE_PIDFD_OPEN
#define BOOST_PROCESS_V2_DISABLE_SIGNALSET
// Selects the one kind of process handle that compiles without both.
#define BOOST_PROCESS_V2_PIPEFORK

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <boost/asio/io_context.hpp>
#include <boost/process/v2/posix/bind_fd.hpp>
#include <boost/process/v2/posix/vfork_launcher.hpp>
#include <boost/process/v2/process.hpp>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <sstream>
#include <thread>

#include "support/fail.hpp"

// Boost.Process declares these in its headers, and defines them in a library that suture does not link.
namespace boost::process::inline v2 {

const error_category& error::get_utf8_category() { return system_category(); }
const error_category& error::get_exit_code_category() { return system_category(); }
error_code detail::get_last_error() { return {errno, system_category()}; }

void detail::do_throw_error(const error_code& err, const char* location) { throw system_error(err, location); }

void posix::detail::close_all(const std::vector<int>& /*whitelist*/, error_code& /*ec*/) {
  // Only the standard streams are ever passed on. Older headers lack this number, which is the same on all processors.
  constexpr int close_range_call = 436;
  ::syscall(close_range_call, STDERR_FILENO + 1, ~0U, 0);
}

}  // namespace boost::process::inline v2

namespace suture {
namespace {

namespace bp = boost::process::v2;
namespace fs = std::filesystem;

/// Applies the options in the child, just before it executes the program.
struct Confinement {
  const Process::Options* options;

  bp::error_code on_exec_setup(bp::posix::default_launcher& /*launcher*/, const fs::path& /*program*/,
                               const char* const* /*arguments*/) const {
    if (!options->is_server) ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (rlimit limit{}; options->memory_bytes > 0 && ::getrlimit(RLIMIT_DATA, &limit) == 0) {
      limit.rlim_cur = std::min<rlim_t>(limit.rlim_cur, options->memory_bytes);
      ::setrlimit(RLIMIT_DATA, &limit);
    }
    return {};
  }
};

/// Closes a file descriptor when it goes out of scope.
struct Descriptor {
  int number = -1;

  Descriptor() = default;
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { ::close(number); }
};

/// A process group would be simpler, but its members get no Ctrl-C and cannot ask for a password on the terminal.
void kill_descendants(pid_t parent) {
  // It must not start others meanwhile.
  ::kill(parent, SIGSTOP);
  std::error_code error;
  for (fs::directory_iterator thread(fmt::format("/proc/{}/task", parent), error); thread != fs::directory_iterator();
       thread.increment(error)) {
    std::ifstream children(thread->path() / "children");
    for (const pid_t child : std::vector<pid_t>(std::istream_iterator<pid_t>(children), {})) {
      kill_descendants(child);
      ::kill(child, SIGKILL);
    }
  }
}

bool send_byte(int socket) { return ::send(socket, "", 1, MSG_NOSIGNAL) == 1; }

bool receive_byte(int socket) {
  char byte = 0;
  ssize_t count = 0;
  while ((count = ::read(socket, &byte, 1)) < 0 && errno == EINTR) continue;
  return count == 1;
}

/// The folder of the library or program that holds the function.
fs::path folder_of(const auto& function) {
  Dl_info symbol{};
  void* entry = nullptr;
  ::dladdr1(reinterpret_cast<void*>(&function), &symbol, &entry, RTLD_DL_LINKMAP);
  const std::string_view library = entry != nullptr ? static_cast<const link_map*>(entry)->l_name : "";
  std::error_code error;
  return fs::canonical(library.empty() ? "/proc/self/exe" : library, error).parent_path();
}

/// Found on loading, since a library's path may be relative to a folder that the program then leaves.
const fs::path home = folder_of(receive_byte);

}  // namespace

struct Process::Child {
  boost::asio::io_context context;
  bp::process process{context};
  /// Connected to the child's standard input.
  Descriptor socket;
};

Process::Process(const std::vector<std::string>& command, const Options& options) : child_(std::make_unique<Child>()) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    fail(Status::file, "cannot start {}: {}", command.front(), std::strerror(errno));
  Descriptor input;
  child_->socket.number = ends[0];
  input.number = ends[1];

  constexpr int appending = O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC;
  bp::error_code error;
  child_->process = bp::posix::vfork_launcher()(
      child_->context, error, command.front(), std::vector(command.begin() + 1, command.end()),
      bp::posix::bind_fd(STDIN_FILENO, input.number), bp::posix::bind_fd(STDOUT_FILENO, options.output, appending),
      bp::posix::bind_fd(STDERR_FILENO, options.errors, appending), Confinement{&options});
  if (error) fail(Status::file, "cannot start {}: {}", command.front(), error.message());
}

Process::~Process() {
  if (is_running()) kill_descendants(child_->process.id());
}

bool Process::is_running() {
  bp::error_code error;
  return child_->process.running(error) && !error;
}

Process::Exit Process::wait() {
  bp::error_code ignored;
  child_->process.wait(ignored);
  const int status = child_->process.native_exit_code();
  return WIFSIGNALED(status) ? Exit{.signal = WTERMSIG(status)} : Exit{.code = WEXITSTATUS(status)};
}

bool Process::ends_within(std::chrono::milliseconds time) {
  constexpr std::chrono::milliseconds step{2};
  for (; time.count() > 0 && is_running(); time -= step) std::this_thread::sleep_for(step);
  return !is_running();
}

void Process::close_input() { ::shutdown(child_->socket.number, SHUT_WR); }

bool Process::wake() { return send_byte(child_->socket.number); }

bool Process::answers_within(std::chrono::milliseconds time) {
  pollfd server{.fd = child_->socket.number, .events = POLLIN};
  return ::poll(&server, 1, static_cast<int>(time.count())) > 0;
}

bool Process::take_reply() { return receive_byte(child_->socket.number); }

void exit_with_client() {
  std::thread([] {
    pollfd client{.fd = STDIN_FILENO, .events = POLLRDHUP};
    while (::poll(&client, 1, -1) < 0) continue;
    std::_Exit(0);
  }).detach();
}

bool await_request() { return receive_byte(STDIN_FILENO); }

void reply() { send_byte(STDIN_FILENO); }

bool is_program(const std::string& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored) && ::access(path.c_str(), X_OK) == 0;
}

std::optional<std::string> find_program(const std::string& name) {
  if (name.find('/') != std::string::npos) return is_program(name) ? std::optional(name) : std::nullopt;
  const char* listed = std::getenv("PATH");
  std::istringstream folders(listed != nullptr ? listed : "");
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (const fs::path path = fs::path(folder) / name; is_program(path)) return path.string();
  }
  return std::nullopt;
}

std::optional<std::string> find_own_program(std::string_view name) {
  // As installed, with the library in lib or in lib/ARCHITECTURE; and as built.
  for (const char* folder : {".", "../bin", "../../bin", ".."}) {
    if (const fs::path path = home / folder / name; is_program(path)) return path.string();
  }
  return std::nullopt;
}

std::string own_folder() { return home; }

std::optional<std::string> find_environment_program(const std::string& name) {
  return find_program((folder_of(fmt::report_error).parent_path() / "bin" / name).string());
}

}  // namespace suture

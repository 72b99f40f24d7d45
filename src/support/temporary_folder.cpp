#include "support/temporary_folder.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "support/fail.hpp"
#include "support/interrupts.hpp"

namespace suture {
namespace {

/// The paths of the folders that exist, for a signal handler, which may neither lock nor allocate.
std::array<std::atomic<const char*>, 64>& existing() {
  static std::array<std::atomic<const char*>, 64> paths{};
  return paths;
}

void replace_existing(const char* old_path, const char* new_path) {
  for (std::atomic<const char*>& slot : existing()) {
    if (const char* expected = old_path; slot.compare_exchange_strong(expected, new_path)) return;
  }
}

void remove_in_handler(const char* path) {
  const int folder = ::open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  alignas(dirent64) std::array<char, 4096> entries{};
  for (ssize_t size = 0; (size = ::syscall(SYS_getdents64, folder, entries.data(), entries.size())) > 0;) {
    for (const char* at = entries.data(); at < entries.data() + size;
         at += reinterpret_cast<const dirent64*>(at)->d_reclen)
      ::unlinkat(folder, reinterpret_cast<const dirent64*>(at)->d_name, 0);
  }
  ::rmdir(path);
}

}  // namespace

void TemporaryFolder::remove_all_on_interrupt() {
  on_interrupt([] {
    for (const char* path : existing()) {
      if (path != nullptr) remove_in_handler(path);
    }
  });
}

TemporaryFolder::TemporaryFolder() {
  const char* named = std::getenv("TMPDIR");
  const std::string_view parent = named != nullptr && *named != '\0' ? named : "/tmp";
  path_ = fmt::format("{}/suture-XXXXXX", parent);
  const DeferredInterrupts until_listed;
  if (::mkdtemp(path_.data()) == nullptr) {
    fail(Status::file, "cannot make a temporary folder in {}: {}. Set TMPDIR to a folder that can be written.", parent,
         std::strerror(errno));
  }
  replace_existing(nullptr, path_.c_str());
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
  replace_existing(path_.c_str(), nullptr);
}

std::string TemporaryFolder::file(std::string_view name) const { return fmt::format("{}/{}", path_, name); }

}  // namespace suture

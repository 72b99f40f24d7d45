#include "support/pending_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <random>
#include <system_error>
#include <utility>

#include "support/fail.hpp"

namespace suture {
namespace {

constexpr std::size_t buffer_bytes = std::size_t{1} << 20U;
/// Below this, a system call for each tensor costs more than passing it through the buffer.
constexpr std::size_t min_kernel_copy = std::size_t{1} << 16U;
constexpr mode_t default_permissions = 0666;

/// With its final slash.
std::string folder_of(const std::string& path) {
  const std::size_t slash = path.rfind('/');
  return slash == std::string::npos ? "./" : path.substr(0, slash + 1);
}

std::string link_to(int descriptor) { return fmt::format("/proc/self/fd/{}", descriptor); }

/// -1 where the system cannot make such a file, or cannot name it later.
int open_unnamed([[maybe_unused]] const std::string& folder) {
#ifdef O_TMPFILE
  const int descriptor = ::open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, default_permissions);
  if (descriptor < 0 || ::access(link_to(descriptor).c_str(), F_OK) == 0) return descriptor;
  ::close(descriptor);
#endif
  return -1;
}

}  // namespace

std::string temporary_path_beside(const std::string& path) {
  std::random_device random;
  return fmt::format("{}suture-{:08x}{:08x}.tmp", folder_of(path), random(), random());
}

PendingFile::PendingFile(std::string path) : path_(std::move(path)) {
  struct stat earlier{};
  const bool exists = ::stat(path_.c_str(), &earlier) == 0;
  if (exists && !S_ISREG(earlier.st_mode)) {
    fail(Status::file, "cannot write {}: it is {}; name a file", path_,
         S_ISDIR(earlier.st_mode) ? "a folder" : "a pipe or a device");
  }
  descriptor_ = open_unnamed(folder_of(path_));
  if (descriptor_ < 0) {
    temporary_path_ = temporary_path_beside(path_);
    descriptor_ = ::open(temporary_path_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, default_permissions);
  }
  if (descriptor_ < 0) fail_with_errno();
  if (exists) ::fchmod(descriptor_, earlier.st_mode & default_permissions);
}

PendingFile::~PendingFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
  if (!temporary_path_.empty()) ::unlink(temporary_path_.c_str());
}

void PendingFile::expect([[maybe_unused]] std::uint64_t size) const {
#ifdef __linux__
  if (size > buffer_bytes) ::fallocate(descriptor_, FALLOC_FL_KEEP_SIZE, 0, static_cast<off_t>(size));
#endif
}

void PendingFile::append(std::string_view bytes) {
  size_ += bytes.size();
  if (buffer_.size() + bytes.size() > buffer_bytes) flush();
  if (bytes.size() > buffer_bytes) return write(bytes);
  buffer_ += bytes;
}

void PendingFile::append(const FileRange& range) {
  if (range.length < min_kernel_copy) return append(range.file->read(range.offset, range.length));
  flush();
  copy(range);
  size_ += range.length;
}

void PendingFile::copy(FileRange range) {
#if defined(__linux__) && defined(__x86_64__)
  // The oldest glibc that the wheel runs on has no function for it.
  constexpr int copy_file_range_call = 326;
  for (auto offset = static_cast<off_t>(range.offset); range.length > 0; range.offset = offset) {
    const auto count =
        ::syscall(copy_file_range_call, range.file->descriptor(), &offset, descriptor_, nullptr, range.length, 0);
    // Not every pair of file systems allows it. The loop below goes on, and reports any real failure.
    if (count <= 0) break;
    range.length -= count;
  }
#endif
  while (range.length > 0) {
    const std::size_t count = std::min<std::uint64_t>(range.length, buffer_bytes);
    buffer_.resize(count);
    range.file->read(range.offset, std::as_writable_bytes(std::span(buffer_)));
    flush();
    range.offset += count;
    range.length -= count;
  }
}

void PendingFile::flush() {
  write(buffer_);
  buffer_.clear();
}

void PendingFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) fail_with_errno();
    if (count > 0) bytes.remove_prefix(count);
  }
}

const std::string& PendingFile::finish() {
  if (descriptor_ < 0) return temporary_path_;
  flush();
  interrupts_.emplace();
  if (temporary_path_.empty()) {
    temporary_path_ = temporary_path_beside(path_);
    const std::string link = link_to(descriptor_);
    if (::linkat(AT_FDCWD, link.c_str(), AT_FDCWD, temporary_path_.c_str(), AT_SYMLINK_FOLLOW) != 0) fail_with_errno();
  }
  if (::close(std::exchange(descriptor_, -1)) != 0) fail_with_errno();
  return temporary_path_;
}

void PendingFile::commit() {
  if (std::rename(finish().c_str(), path_.c_str()) != 0) fail_with_errno();
  temporary_path_.clear();
}

void PendingFile::fail_with_errno() const {
  const std::string cause = std::generic_category().message(errno);
  fail(Status::file, "cannot write {}: {}", path_, cause);
}

}  // namespace suture

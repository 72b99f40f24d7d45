#include "support/file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "support/fail.hpp"

namespace suture {
namespace {

std::string last_error() { return std::generic_category().message(errno); }

}  // namespace

std::shared_ptr<const File> File::open(const std::string& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) fail(Status::file, "cannot read {}: {}", path, last_error());
  struct stat facts{};
  const bool regular = ::fstat(descriptor, &facts) == 0 && S_ISREG(facts.st_mode);
  auto file = std::make_shared<const File>(path, descriptor, static_cast<std::uint64_t>(facts.st_size));
  if (!regular) {
    fail(Status::file, "cannot read {}: it is {}; name a file", path,
         S_ISDIR(facts.st_mode) ? "a folder" : "a pipe or a device");
  }
  return file;
}

File::File(std::string path, int descriptor, std::uint64_t size)
    : path_(std::move(path)), descriptor_(descriptor), size_(size) {}

File::~File() { ::close(descriptor_); }

void File::read(std::uint64_t offset, std::span<std::byte> into) const {
  while (!into.empty()) {
    const ssize_t count = ::pread(descriptor_, into.data(), into.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail(Status::file, "cannot read {}: {}", path_, last_error());
    if (count == 0) fail(Status::file, "{} is cut short: it ends at byte {}. Fetch or save it again.", path_, offset);
    offset += static_cast<std::uint64_t>(count);
    into = into.subspan(static_cast<std::size_t>(count));
  }
}

std::string File::read(std::uint64_t offset, std::size_t length) const {
  if (offset > size_ || length > size_ - offset) {
    fail(Status::file, "{} is cut short: it ends at byte {}. Fetch or save it again.", path_, size_);
  }
  std::string bytes(length, '\0');
  read(offset, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

std::shared_ptr<const char> File::map(std::uint64_t offset, std::size_t length) const {
  const std::size_t slack = offset % static_cast<std::uint64_t>(::sysconf(_SC_PAGESIZE));
  const std::size_t mapped = length + slack;
  void* start = ::mmap(nullptr, mapped, PROT_READ, MAP_PRIVATE, descriptor_, static_cast<off_t>(offset - slack));
  if (start == MAP_FAILED) fail(Status::file, "cannot read {}: {}", path_, last_error());
  return {static_cast<const char*>(start) + slack, [=](const char* /*data*/) { ::munmap(start, mapped); }};
}

}  // namespace suture

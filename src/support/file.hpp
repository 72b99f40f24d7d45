#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

namespace suture {

/// A file held open for reading, so that tensors can point into it even after another file takes its name.
class File {
 public:
  /// Throws an Error that names the path and the cause.
  static std::shared_ptr<const File> open(const std::string& path);

  File(std::string path, int descriptor, std::uint64_t size);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  const std::string& path() const { return path_; }
  int descriptor() const { return descriptor_; }
  std::uint64_t size() const { return size_; }

  /// Fills `into`, or throws.
  void read(std::uint64_t offset, std::span<std::byte> into) const;
  std::string read(std::uint64_t offset, std::size_t length) const;
  /// Maps a range that is not empty for reading, or throws.
  std::shared_ptr<const char> map(std::uint64_t offset, std::size_t length) const;

 private:
  std::string path_;
  int descriptor_;
  std::uint64_t size_;
};

struct FileRange {
  std::shared_ptr<const File> file;
  std::uint64_t offset = 0;
  std::uint64_t length = 0;
};

}  // namespace suture

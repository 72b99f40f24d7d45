#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "support/file.hpp"
#include "support/interrupts.hpp"

namespace suture {

/// A file that takes its name only once it is whole. If it never is, nothing is left of it, even after a kill where the
/// file system has files without names. Every failure is an Error that names the path and the cause.
class PendingFile {
 public:
  explicit PendingFile(std::string path);
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile();

  /// A hint at the final size. Blocks that are allocated at once are written a fifth faster.
  void expect(std::uint64_t size) const;
  void append(std::string_view bytes);
  /// A large range is copied by the kernel.
  void append(const FileRange& range);
  std::uint64_t size() const { return size_; }

  /// Does all that can fail for lack of space, and returns the temporary path at which the whole file then is.
  const std::string& finish();
  /// Replaces whatever is at the path.
  void commit();

 private:
  void flush();
  void write(std::string_view bytes);
  void copy(FileRange range);
  [[noreturn]] void fail_with_errno() const;

  std::string path_;
  /// Empty while the file has no name.
  std::string temporary_path_;
  /// From `finish` on, so that Ctrl-C does not leave the file under that name.
  std::optional<DeferredInterrupts> interrupts_;
  int descriptor_ = -1;
  std::string buffer_;
  std::uint64_t size_ = 0;
};

/// A path beside `path` that nothing has.
std::string temporary_path_beside(const std::string& path);

}  // namespace suture

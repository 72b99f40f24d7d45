#pragma once

#include <string>
#include <string_view>

namespace suture {

/// A new folder under TMPDIR, removed with all that is in it. Files that are open by then stay readable.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  std::string file(std::string_view name) const;

  /// For a program's `main`: makes Ctrl-C remove the folders that exist at that moment.
  static void remove_all_on_interrupt();

 private:
  std::string path_;
};

}  // namespace suture

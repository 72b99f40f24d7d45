#include "support/temporary_folder.hpp"

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "support/fail.hpp"

namespace suture {

TemporaryFolder::TemporaryFolder() {
  const char* named = std::getenv("TMPDIR");
  const std::string_view parent = named != nullptr && *named != '\0' ? named : "/tmp";
  path_ = fmt::format("{}/suture-XXXXXX", parent);
  if (::mkdtemp(path_.data()) == nullptr) {
    fail(Status::file, "cannot make a temporary folder in {}: {}. Set TMPDIR to a folder that can be written.", parent,
         std::strerror(errno));
  }
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string TemporaryFolder::file(std::string_view name) const { return fmt::format("{}/{}", path_, name); }

}  // namespace suture

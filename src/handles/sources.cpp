#include "handles/sources.hpp"

#include <sys/stat.h>

#include <algorithm>

#include "support/fail.hpp"

namespace suture::graph::detail {

Sources::Stamp Sources::Stamp::of(const File& file) {
  struct stat facts{};
  if (::fstat(file.descriptor(), &facts) != 0) return {};
  return {facts.st_size, (facts.st_mtim.tv_sec * 1'000'000'000) + facts.st_mtim.tv_nsec};
}

void Sources::add(const std::shared_ptr<const File>& file) { files_.emplace_back(file, Stamp::of(*file)); }

void Sources::add(const Sources& others) {
  for (const auto& other : std::vector(others.files_)) {
    if (std::ranges::find(files_, other) == files_.end()) files_.push_back(other);
  }
}

void Sources::require_unchanged() const {
  for (const auto& [file, stamp] : files_) {
    if (Stamp::of(*file) == stamp) continue;
    fail(Status::file, "{} has been written to since it was loaded, and the model's weights were in it. Load it again.",
         file->path());
  }
}

}  // namespace suture::graph::detail

#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "support/file.hpp"

namespace suture::graph::detail {

/// The files in which a model's weights lie. A script may hold a model for long, and write to them meanwhile.
class Sources {
 public:
  void add(const std::shared_ptr<const File>& file);
  void add(const Sources& others);
  /// Throws an Error if one has been written to since it was added.
  void require_unchanged() const;

 private:
  struct Stamp {
    std::int64_t size = 0;
    std::int64_t nanoseconds = 0;

    static Stamp of(const File& file);
    friend bool operator==(const Stamp&, const Stamp&) = default;
  };

  std::vector<std::pair<std::shared_ptr<const File>, Stamp>> files_;
};

}  // namespace suture::graph::detail

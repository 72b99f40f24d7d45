#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "support/file.hpp"

namespace suture {

/// A zip archive, as PyTorch's files are. Where all entries lie in one top folder, their names leave it out.
/// Everything here throws an Error that names the file if the archive is cut short or damaged.
class Zip {
 public:
  /// Whether the file begins as a zip archive does.
  static bool begins(const File& file);

  /// One that expands to over 200 times its size, and to over 256 MiB, is refused.
  explicit Zip(const std::shared_ptr<const File>& file);
  /// An archive inside another. It may expand to 4 times its size.
  explicit Zip(FileRange range);
  Zip(const Zip&) = delete;
  Zip& operator=(const Zip&) = delete;
  ~Zip();

  const std::string& path() const;
  /// With its slash. Empty if there is none.
  const std::string& top_folder() const;
  /// Sorted.
  std::vector<std::string> names() const;
  bool contains(std::string_view name) const;

  /// An entry's bytes, which may be 2 GiB at most, and beyond 4 MiB at most 200 times what they take in the file.
  std::string read(std::string_view name) const;
  /// Where an entry's bytes lie, without reading them. A compressed entry is first expanded into a temporary file.
  FileRange range(std::string_view name) const;

 private:
  class Archive;
  std::unique_ptr<Archive> archive_;
};

}  // namespace suture

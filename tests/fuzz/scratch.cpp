#include "scratch.hpp"

#include <filesystem>
#include <fstream>

#include "support/temporary_folder.hpp"

namespace suture::fuzz {

std::string scratch_file(std::string_view name, std::string_view bytes) {
  static const TemporaryFolder folder;
  std::string path = folder.file(name);
  // Some file systems wait for the disk when a file is overwritten.
  std::filesystem::remove(path);
  std::ofstream file;
  file.exceptions(std::ios::failbit | std::ios::badbit);
  file.open(path, std::ios::binary);
  file << bytes;
  file.close();
  return path;
}

}  // namespace suture::fuzz

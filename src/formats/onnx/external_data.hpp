#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "diagnostics/faults.hpp"
#include "support/file.hpp"

namespace suture {

/// Finds the files that hold a model's weights. A model is not trusted to name them: only files inside its folder, or
/// where the user points, are opened.
class ExternalData {
 public:
  /// `given_path` is the user's word on where the data is, a file or a folder, or is empty.
  ExternalData(std::string model_path, std::string given_path, FaultLog& log);

  /// Nothing if the bytes are not to be had, which the log is told.
  std::optional<FileRange> range(const std::string& location, std::uint64_t offset, std::uint64_t length);
  /// Tells the log what can be judged only when all ranges are known, and gives the files.
  std::vector<std::shared_ptr<const File>> finish();

 private:
  struct Source {
    std::shared_ptr<const File> file;
    /// The end of the last range in it.
    std::uint64_t extent = 0;
    /// Whether only its name, or the user, says that it is the one recorded.
    bool is_stand_in = false;
  };

  Source find(const std::string& location);
  void judge_stand_in(const std::string& location, const Source& source);

  std::string model_path_;
  std::string given_path_;
  FaultLog* log_;
  std::map<std::string, Source> sources_;
};

}  // namespace suture

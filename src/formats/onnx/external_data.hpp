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
  /// `given_path` is the file or folder from `--data`, or is empty.
  ExternalData(std::string model_path, std::string given_path, FaultLog& log);

  /// Empty if the bytes are missing, which is recorded in the log.
  std::optional<FileRange> range(const std::string& location, std::uint64_t offset, std::uint64_t length);
  /// Makes the checks that need all the ranges, and returns the files.
  std::vector<std::shared_ptr<const File>> finish();

 private:
  struct Source {
    std::shared_ptr<const File> file;
    /// The end of the last range in it.
    std::uint64_t extent = 0;
    /// Whether it was chosen by its name or by the user, because the recorded file is missing.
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

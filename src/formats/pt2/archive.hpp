#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "formats/containers/saved_tensors.hpp"
#include "formats/containers/zip.hpp"
#include "formats/placeholders/weight_storage.hpp"
#include "formats/pt2/schema.hpp"

namespace suture::pt2 {

/// Finds the program and its weights in each of the layouts that `.pt2` files have had.
class Archive {
 public:
  explicit Archive(const std::string& path);
  ~Archive();

  /// The ExportedProgram, whose schema version is one that can be read.
  const Json& program() const { return *program_; }
  /// A parameter, a buffer or a constant, by its path in the module.
  Tensor weight(const std::string& name) const;
  /// What that weight wraps, if it is of a tensor subclass such as torchao's.
  std::map<std::string, Tensor> wrapped(const std::string& name) const;
  /// Where that weight lies in its storage. Whether it is contiguous is left to the caller.
  std::optional<WeightStorage> storage(const std::string& name);

 private:
  /// Lists weights that have a file each.
  struct Index {
    std::string folder;
    std::unique_ptr<Json> entries;
  };

  std::string model_name() const;
  void add_pickled(const std::string& entry);
  Tensor listed_weight(const std::string& name, const std::string& folder, const Json& entry) const;

  Zip zip_;
  std::unique_ptr<Json> program_;
  std::vector<Index> indexes_;
  std::deque<SavedTensors> pickled_;
  std::map<std::string, std::int64_t> storage_numbers_;
};

}  // namespace suture::pt2

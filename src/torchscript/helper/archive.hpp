#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ir/tensor.hpp"

// What is learned of a TorchScript file without libtorch.
namespace suture::libtorch {

/// An argument that a trace was made with: a tensor, or a container of such.
struct Example {
  Type type;
  std::vector<Example> items;
  /// One for each item, if it is a dict.
  std::vector<std::string> keys;
};

struct Survey {
  /// An entry that holds a tensor's storage.
  struct Record {
    std::string name;
    std::uint64_t length;
    /// Whether loading the module looks at its bytes.
    bool is_needed;
  };

  std::shared_ptr<const File> file;
  /// By their offsets in the file. Empty if loading may change or copy tensors, so that none can be traced to the file.
  std::map<std::uint64_t, Record> records;
  /// The operators outside `aten` and `prim` that the code calls, and how many results it takes from each.
  std::map<std::string, std::size_t> custom_operators;
  /// The arguments of `forward`, if it was traced and they were recorded.
  std::vector<Example> examples;
};

Survey survey(const std::string& path);

/// The schemas of a custom operator: the true ones where the build knows them, or else one that takes anything.
std::vector<std::string> schemas_of(const std::string& name, std::size_t result_count);

/// The innermost frame in the user's code, from a trace's lines such as `/src/model.py(12): forward`.
std::string source_in_stack(std::string_view stack);

}  // namespace suture::libtorch

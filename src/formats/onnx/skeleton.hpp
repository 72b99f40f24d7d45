#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "support/file.hpp"

namespace suture {

/// How deep graphs may nest. Protobuf, and so every runtime, gives up at about the same depth.
inline constexpr int max_graph_depth = 32;

/// An ONNX file without its large weights.
struct Skeleton {
  /// A tensor whose bytes were left in the file has an `external_data` entry with this key, and their number as value.
  static constexpr std::string_view key = "suture.inline";

  struct Weight {
    /// The field of TensorProto that held them.
    int field;
    FileRange range;
  };

  /// A serialized ModelProto.
  std::string model;
  std::vector<Weight> weights;
};

/// Reads everything but the large weights. Throws an Error if the file is cut short or its framing is damaged.
Skeleton read_skeleton(const std::shared_ptr<const File>& file);

[[noreturn]] void fail_as_damaged(const File& file, std::string_view detail);

}  // namespace suture

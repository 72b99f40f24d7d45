#pragma once

#include <string>

#include "ir/model.hpp"

namespace suture {

/// Writes the model, and `path + ".data"` if it has external data or passes 2 GB, streaming the weights. Names are
/// made unique, and every domain in use is imported. Either all is written or nothing is changed.
/// Returns the number of bytes written.
std::uint64_t write_onnx(const Model& model, const std::string& path);

/// The same in memory, with all weights inline.
std::string serialize_onnx(const Model& model);

}  // namespace suture

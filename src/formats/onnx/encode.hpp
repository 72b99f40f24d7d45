#pragma once

#include <string>
#include <vector>

#include "formats/onnx/wire.hpp"
#include "ir/model.hpp"

namespace suture {

/// A model as the bytes of an ONNX file, none of its large weights read yet.
struct EncodedModel {
  struct Placed {
    std::uint64_t offset;
    Tensor tensor;
  };

  wire::Writer message;
  /// What the data file holds, in order.
  std::vector<Placed> external;
};

/// Large weights go to the file `data_name`, or inline if that is empty.
EncodedModel encode(const Model& model, const std::string& data_name);

}  // namespace suture

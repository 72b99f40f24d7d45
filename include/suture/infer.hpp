#pragma once

#include "suture/options.hpp"
#include "suture/report.hpp"

namespace suture {

struct ShapeOptions : WriteOptions {
  /// Each is `NAME:DTYPE[DIMS]`, and replaces the sizes that the model declares for that input.
  std::vector<std::string> inputs;
};

/// Writes an ONNX file again with the dtype and shape of every value. Rules only supply the types of custom operators,
/// which stay. Throws an Error that lists the nodes whose inputs cannot be right.
Report infer(const std::string& source, const std::string& destination, const ShapeOptions& options = {});

}  // namespace suture

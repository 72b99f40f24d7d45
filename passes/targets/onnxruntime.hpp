#pragma once

#include "target/target.hpp"

namespace suture {

/// ONNX Runtime's CPU provider.
const Target& onnxruntime_target();

}  // namespace suture

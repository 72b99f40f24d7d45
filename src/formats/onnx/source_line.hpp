#pragma once

#include <memory>

#include "ir/graph.hpp"

namespace suture {

/// The line of the user's code that a node of an ONNX file came from, or null. Our own record of it is taken out of
/// `annotations`, since the writer adds it again; the stack traces of PyTorch's exporters stay.
std::shared_ptr<const Origin> take_origin(Annotations& annotations);

}  // namespace suture

#pragma once

#include "torchscript/rewriting/method_graph.hpp"

namespace suture::script {

/// How to make the method into what its graph has become. New nodes are written as source code, so that it is
/// PyTorch's compiler that picks their overloads and checks their types.
exchange::Plan plan_for(const MethodGraph& method);

}  // namespace suture::script

#pragma once

#include "ir/graph.hpp"
#include "suture/edit.hpp"

namespace suture::editing {

/// The data as a tensor of `dtype`, or of its own if that is undefined. Throws an Error, which calls it `name`, if a
/// number would change by more than the rounding of a float.
Tensor read_data(const edits::Data& data, DType dtype, std::string_view name);

/// Of an initializer or the result of a Constant.
void set_weight(Value& weight, Tensor tensor);

}  // namespace suture::editing

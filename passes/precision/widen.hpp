#pragma once

#include "ir/model.hpp"

namespace suture {

/// Makes everything that is `from` in a lowered model `to`: inputs, weights, casts and outputs. No weight is read.
void convert_floats(Model& model, DType from, DType to);

}  // namespace suture

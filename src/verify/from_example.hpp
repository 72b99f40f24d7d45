#pragma once

#include <random>

#include "run/worker.hpp"

namespace suture::verification {

/// Makes an input of a new shape from an example, so that it stays valid: ids stay in range, masks stay masks, and
/// sorted data stays sorted. Floats move a little. Unless `scale` is 1, their magnitudes are then multiplied by it.
Tensor from_example(const NamedTensor& example, const Ints& shape, double scale, std::mt19937_64& random);

}  // namespace suture::verification

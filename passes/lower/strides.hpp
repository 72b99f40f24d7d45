#pragma once

#include "passes/lower/heap.hpp"

namespace suture::lowering {

/// Where PyTorch keeps the elements of a tensor. `strides` and `offset` count elements of `storage`.
struct Placement {
  /// A contiguous tensor that is no view.
  Object* storage;
  Vals strides;
  Val offset;
};

/// Follows the views that lead to `tensor`. Nothing unless they start from a tensor that is known to be contiguous.
std::optional<Placement> placement_of(Heap& heap, Object& tensor);

}  // namespace suture::lowering

#pragma once

#include <map>

#include "passes/edit/steps.hpp"

namespace suture::editing {

/// The axis that holds the batch, by the position of the input.
using BatchAxes = std::map<std::size_t, std::size_t>;

/// Gives these axes, which have one fixed size, the size `batch`, and changes the graph so that it treats each sample
/// as it did. Throws an Error that names the node where that cannot be done.
/// With `keeps_nodes`, the graph must do so as it is.
void free_batch(const Editor& editor, const BatchAxes& axes, Dim batch, bool keeps_nodes = false);

}  // namespace suture::editing

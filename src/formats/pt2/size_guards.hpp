#pragma once

#include "formats/pt2/scope.hpp"

namespace suture::pt2 {

/// Adds an `aten::_assert_scalar` for each condition on the sizes of the inputs that the export recorded. The graph
/// holds only the branches that the model took under those conditions.
void add_size_guards(Scope& scope, const Json& program);

/// PyTorch asserts that `masked_select` gives no more elements than its argument has, which is false where the mask
/// broadcasts that argument. Removes those assertions.
void drop_bounds_of_masked_select(Graph& graph);

}  // namespace suture::pt2

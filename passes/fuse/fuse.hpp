#pragma once

#include "pipeline/context.hpp"

namespace suture {

/// Whether the `fuse` pass has an attention operator to write for this model and target.
bool fuses_attention(const Model& model, const Context& context);

}  // namespace suture

#pragma once

#include <string>
#include <vector>

#include "diagnostics/unlowered.hpp"
#include "pipeline/context.hpp"

namespace suture {

/// What becomes of the operators that are not standard, but that the target has.
enum class VendorOperators : std::uint8_t { keep, lower };

/// Rebuilds the model's graph with every placeholder replaced that the user's rules or the built-in ones can replace,
/// in opset 24, with types inferred and with nothing written in place. Standard nodes are kept as they are. Buffers
/// that keep state between calls become extra inputs and outputs. Gives the placeholders that stay.
std::vector<Unlowered> lower(Model& model, Context& context, VendorOperators vendor_operators = VendorOperators::keep);

}  // namespace suture

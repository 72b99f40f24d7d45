#pragma once

#include "inspect/diff/matching.hpp"
#include "suture/diff.hpp"

namespace suture::diffing {

/// Adds what differs in the inputs, outputs and opsets. Returns the inputs and outputs that correspond: those of the
/// same name, and then the others in order.
std::vector<Both<Id>> compare_interfaces(const Both<Model>& models, const Both<Structure>& structures,
                                         Difference& difference);

}  // namespace suture::diffing

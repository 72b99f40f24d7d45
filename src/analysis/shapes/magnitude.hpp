#pragma once

#include "ir/graph.hpp"

// What is known of how large the elements of a value are.
namespace suture {

/// The greatest magnitude in a constant. Infinite if it holds a NaN, or is no constant.
double magnitude_of(const Value* value);

/// Whether an integer tensor holds sizes or positions, or else numbers that are known to fit 32 bits. True for null.
bool fits_int32(const Value* value);

}  // namespace suture

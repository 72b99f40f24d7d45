#pragma once

#include <array>

#include "inspect/diff/structure.hpp"

namespace suture::diffing {

/// Something of the first model, and of the second.
template <class T>
using Both = std::array<T, 2>;

/// For each vertex, its partner in the other model, or `none`.
using Partners = Both<std::vector<Id>>;

/// Pairs vertices of equal labels, starting from the paired inputs and outputs, so that as many edges as it can find
/// correspond. A poor pair can only make a difference look larger, never hide one.
Partners match(const Both<Structure>& models, const std::vector<Both<Id>>& ports);

}  // namespace suture::diffing

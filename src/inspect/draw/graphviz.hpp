#pragma once

#include <string>
#include <vector>

namespace suture {

/// Lays out each graph as an `<svg>` element, in one run of Graphviz's `dot`: the program that SUTURE_DOT names, or
/// else the one on PATH, or else the one that was there when suture was built. Throws an Error if it is absent or
/// fails.
std::vector<std::string> lay_out(const std::vector<std::string>& dots);

}  // namespace suture

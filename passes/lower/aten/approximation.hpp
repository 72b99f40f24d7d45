#pragma once

#include <functional>

#include "rewrite/builder/build.hpp"

// ONNX has few special functions. The others are built from polynomials, which are fitted during the export to the
// standard library's long double functions, with as many terms as the tensor's dtype can resolve.
namespace suture {

using SmoothFunction = std::function<long double(long double)>;

/// `function(x)`, wherever the float32 or float64 tensor `x` lies between `low` and `high`.
Val approximate(Val x, double low, double high, const SmoothFunction& function);
/// `function(x)` from `low` to infinity, where it must tend to a limit.
Val approximate_beyond(Val x, double low, const SmoothFunction& function);

}  // namespace suture

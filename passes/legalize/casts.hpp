#pragma once

#include "target/target.hpp"

namespace suture {

/// The bits of an integer without its sign, or of a float's significand. Zero for what a cast does not simply convert.
int digits(DType dtype);

/// How far the dtype that a node computes in may be from its own, from the best way to the worst.
enum class Substitution : std::uint8_t {
  widening,  ///< A wider dtype of the same kind.
  exact,     ///< Any dtype that gives the same results.
  lossy,     ///< One that holds fewer digits. Only the user may ask for that.
};

/// Whether `cast_around` would succeed.
bool can_cast_around(const Node& node, Substitution worst, const Target& target);
/// Casts the node's inputs to the nearest dtypes that it can be used with, and its outputs back. Says whether there are
/// such dtypes. The current Builder must be just before the node.
bool cast_around(Node& node, Substitution worst, const Target& target);

}  // namespace suture

#pragma once

#include "ir/dim/dim.hpp"

// What shape inference asks of Dims beyond arithmetic.
namespace suture {

/// The size that two sizes broadcast to, given that they do. Either may be 1, so in general it is neither of them.
Dim broadcast(Dim a, Dim b);
/// Whether it holds no Dim::unknown().
bool follows_from_sizes(Dim dim);
/// Of two Dims that are equal at run time, whether `a` is more informative: constants come first, then short named
/// expressions, then fresh symbols from old to new.
bool is_plainer(Dim a, Dim b);

}  // namespace suture

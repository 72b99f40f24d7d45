#pragma once

#include "rewrite/builder/val.hpp"

// Lower bounds that the nodes which compute a tensor prove for it. Where they prove nothing, the bound is the lowest
// value of the dtype. False counts as 0.
namespace suture {

double lower_bound(Val x);
/// The same for only the elements at the start of the last axis, such as a mask's entries for the first key.
double lower_bound_of_first_column(Val x);

}  // namespace suture

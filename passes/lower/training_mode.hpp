#pragma once

#include "passes/lower/walk.hpp"

// Calls that behave differently in training: dropout, and normalisation with running statistics.
namespace suture::lowering {

/// For a file that recorded its calls in training mode, or does not say in which mode. Only the user knows whether
/// `eval()` was forgotten, so this declines a call made for training unless they have said which they want.
void choose_mode(Call& call, const Objects& arguments);

/// Writes to the running statistics of a normalisation as PyTorch does, although most of the schemas do not say so.
/// Returns whether the call is such a normalisation.
bool update_running_statistics(Walk& walk, const Call& call, const Objects& arguments);

}  // namespace suture::lowering

#pragma once

#include "ir/clone.hpp"
#include "passes/edit/batch/trace.hpp"

namespace suture::editing::batching {

/// Runs the edited model on three old batches at once, and `old` on each of them. `twins` leads from the values of the
/// one to those of the other. Throws an Error that names the first node to differ. Returns the reason if it cannot run.
std::optional<std::string> check_by_running(const Editor& editor, Model& old, const ValueMap& twins,
                                            const Trace& trace);

}  // namespace suture::editing::batching

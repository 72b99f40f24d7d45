#pragma once

#include "passes/edit/steps.hpp"

// What `--verify` means for edits, of which some change the interface and some the results.
namespace suture::editing {

/// Whether it trades precision for size or speed.
bool is_lossy(const Edit& edit);

/// Compares the model with what it was before one edit, on the values that they share, and notes the outcome under
/// `name`. Says whether they agree. Throws if they do not, though the edit is one that keeps the results.
bool compare_with(Model before, const Editor& editor, const Edit& edit, std::string_view name);

/// Throws unless ONNX Runtime runs the model.
void require_running(const Editor& editor);

}  // namespace suture::editing

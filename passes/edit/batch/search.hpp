#pragma once

#include "passes/edit/batch/trace.hpp"

namespace suture::editing::batching {

struct Step {
  Node* node;
  Choice choice;
};

/// Propagates the position of the batch axis from the graph inputs to every value. Changes only types. Throws an Error
/// that names the node through which it cannot be propagated.
std::vector<Step> propagate_batch(const Editor& editor, Trace& trace);

[[noreturn]] void refuse(const Node& node, std::string_view reason);

}  // namespace suture::editing::batching

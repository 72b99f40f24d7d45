#pragma once

#include "passes/edit/batch/trace.hpp"

namespace suture::editing::batching {

struct Step {
  Node* node;
  Passage passage;
};

/// Finds a way for the batch through every node, from the layouts of the inputs, and sets those of the other values.
/// Changes only types. Throws an Error that names the node that it could not pass.
std::vector<Step> find_way(const Editor& editor, Trace& trace);

[[noreturn]] void refuse(const Node& node, std::string_view reason);

}  // namespace suture::editing::batching

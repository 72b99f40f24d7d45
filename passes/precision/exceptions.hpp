#pragma once

#include <string>
#include <vector>

#include "ir/model.hpp"

// `--except`, and naming the nodes that an edit leaves as they are.
namespace suture::editing {

/// Whether a pattern names the node's operator, the node, one of its results or one of its weights.
bool is_excepted(const Node& node, const std::vector<std::string>& patterns);
bool is_excepted(const Value& weight, const std::vector<std::string>& patterns);
/// Throws an Error for a pattern that names nothing.
void require_matches(const Model& model, const std::vector<std::string>& patterns);

/// What `--except` takes for this node.
std::string label_of(const Node& node);
/// `a, b, c and 4 more`
std::string some_of(const std::vector<std::string>& names);

}  // namespace suture::editing

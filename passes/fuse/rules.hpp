#pragma once

#include <vector>

#include "rewrite/rule.hpp"

// The rules of the `fuse` pass. The first two lists bring any spelling to a standard operator of opset 23. The others
// take those operators to the form that is written.
namespace suture::fusion {

/// Each builds a canonical Attention: its operands are [batch, heads, length, size] with constant heads and sizes, its
/// mask is a bias of [batch or 1, heads or 1, queries, keys], and its only attribute is the scale.
std::vector<Rule> attention_rules();
std::vector<Rule> rotary_rules();

/// Whether `attention_rules` built the node.
bool is_canonical_attention(const Node& node);

/// These remove the Transposes around attention.
std::vector<Rule> layout_rules();

// These build the operators of ONNX Runtime.
std::vector<Rule> group_query_rules();
std::vector<Rule> multi_head_rules();
std::vector<Rule> onnxruntime_layer_rules();

}  // namespace suture::fusion

#pragma once

#include "ir/ops/traits.hpp"
#include "rewrite/rule.hpp"

// Questions that several simplifications ask of a node.
namespace suture::simplification {

/// Whether it may be folded, or merged with an equal node: it is standard, has no subgraph, draws no random numbers,
/// and is no half of a quantization pair, which runtimes look for where it stands.
bool is_plain_computation(const Node& node);
/// Whether both are tensors that are known to have the same shape.
bool have_same_shape(const Value& a, const Value& b);
/// The `op` node that produces `value`, if only `reader` uses that, or null.
Node* private_producer(const Node& reader, const Value* value, std::string_view op);
/// Whether `value` is a constant with no element but `number`.
bool is_filled_with(const Value* value, double number);

/// Builds a node like `node`, of its opset, on other inputs.
Val rebuilt(const Node& node, std::vector<Value*> inputs, const std::vector<Attribute>& changed = {});
/// Builds an operator as the model's opset has it, where each list may be an input or an attribute.
Val native_op(std::string_view name, Val x, const Keywords& lists);
/// The same rule for each of `roots`.
std::vector<Rule> rules_for(const std::vector<std::string_view>& roots, const std::string& name,
                            Results (*apply)(const Call&));

}  // namespace suture::simplification

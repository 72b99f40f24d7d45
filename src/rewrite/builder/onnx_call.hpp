#pragma once

#include "rewrite/builder/build.hpp"

namespace suture {

/// The ONNX operator that a rule means by `name`, as opset 24 has it. Null for any other name.
const Signature* standard_operator(std::string_view name);

/// Adds a node of a standard operator, as `op` describes, and infers it. Small integer results that are known become
/// constants instead.
Vals build_onnx_node(const Signature& signature, const Vals& arguments, const Keywords& keywords, std::size_t count);

/// Adds a node of a custom or PyTorch operator as it is, with results of unknown type.
Node& build_placeholder(const Signature& signature, const Vals& arguments, const Keywords& keywords, std::size_t count);

/// Any Val as a value of the placeholder form.
Value& placeholder_value(Val argument);

/// `declared` may be null.
Val attribute_as_val(const AttributeValue& value, const Parameter* declared);

}  // namespace suture

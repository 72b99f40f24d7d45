#pragma once

#include "handles/translation.hpp"
#include "ir/model.hpp"

// Checks a script's edits of a node against the node's operator.
namespace suture::graph::detail {

/// More inputs or results than any node has; a mistaken number would otherwise exhaust the memory.
inline constexpr std::size_t most_links = 1 << 20;

/// `op` is named as in `Graph::add_node`. Throws an Error, with the nearest name, for what the model's opset lacks.
const Signature& signature_named(ir::Model& model, ir::Graph& graph, std::string_view op);

/// Throws an Error, with the nearest name, unless a standard operator has that attribute.
void require_attribute(const Signature& signature, std::string_view name);

/// Converts the value to the kind that the operator asks for, or throws an Error.
AttributeValue fitted_attribute(ir::Model& model, ir::Graph& graph, const Signature& signature, std::string_view name,
                                const Attribute& value);

}  // namespace suture::graph::detail

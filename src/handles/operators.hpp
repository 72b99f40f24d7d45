#pragma once

#include "handles/translation.hpp"
#include "ir/model.hpp"

// Holds what a script asks of a node against its operator.
namespace suture::graph::detail {

/// More inputs or results than any node has; a mistaken number would otherwise exhaust the memory.
inline constexpr std::size_t most_links = 1 << 20;

/// Takes what `Graph::add_node` does. Throws an Error, with the nearest name, for what the model's opset lacks.
const Signature& signature_named(const ir::Model& model, std::string_view op);

/// Throws an Error, with the nearest name, unless a standard operator has that attribute.
void require_attribute(const Signature& signature, std::string_view name);

/// As the kind that the operator asks for. Throws an Error if it cannot be.
AttributeValue fitted_attribute(const Signature& signature, std::string_view name, const Attribute& value);

}  // namespace suture::graph::detail

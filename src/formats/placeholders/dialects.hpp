#pragma once

#include <string>

#include "ir/model.hpp"

// PyTorch's exporters each have their own way to write an operator that they cannot translate.
namespace suture {

/// Turns the placeholders of a model that was just read into the form of docs/reference/operators.md.
void translate_dialects(Model& model, const std::string& path);

/// Translates a node of the domain `pkg.torch.ops`, which the dynamo exporter writes with `lower="none"`.
void translate_dynamo_node(Node& node);

}  // namespace suture

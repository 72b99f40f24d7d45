#pragma once

#include <functional>

#include "ir/model.hpp"
#include "suture/report.hpp"

namespace suture {

/// Replaces the references to the attributes of `call` in a copy of a node of its function.
void bind_attributes(Node& copy, const Node& call, const Function& function);

/// Puts its body in place of each call of a function that `chosen` picks, and then drops those functions. The nodes
/// keep the opset of their function, so `legalize` must follow. Throws an Error if functions call each other without
/// end.
void inline_functions(Model& model, const std::function<bool(const Function&)>& chosen);
/// Inlines each function that has a node for which `holds` is true, and each that calls one.
void inline_functions_holding(Model& model, const std::function<bool(const Node&)>& holds, Report& report);

/// Inlines the functions that PyTorch's exporter leaves behind, and those that hold placeholders, which can be lowered
/// only where their types are known.
void inline_functions_to_lower(Model& model, Report& report);

}  // namespace suture

#include "ir/ops/signature_mismatch.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace suture {
namespace {

std::optional<std::string> mismatch_of_inputs(const Node& node, const Signature& signature) {
  for (std::size_t index = 0; index < std::max(node.inputs().size(), signature.inputs.size()); ++index) {
    const Parameter* parameter = signature.input_at(index);
    if (parameter == nullptr && node.input(index) != nullptr) {
      return fmt::format("takes at most {} input{}", signature.inputs.size(), signature.inputs.size() == 1 ? "" : "s");
    }
    if (parameter == nullptr || parameter->optional || node.input(index) != nullptr) continue;
    const bool may_have_none = parameter->variadic && index > 0 && index == node.inputs().size();
    if (!may_have_none) return fmt::format("needs the input {}", parameter->name);
  }
  return std::nullopt;
}

std::optional<std::string> mismatch_of_outputs(const Node& node, const Signature& signature) {
  std::size_t count = node.outputs().size();
  while (count > signature.outputs.size() && node.output(count - 1).name.empty()) --count;
  if (count > signature.outputs.size() && !signature.outputs.back().variadic) {
    return fmt::format("gives at most {} of the {} outputs", signature.outputs.size(), count);
  }
  // In the placeholder form, a branch or a loop may do nothing but write in place or raise.
  if (count < signature.outputs.size() && !signature.outputs[count].optional && node.subgraphs().empty()) {
    return fmt::format("needs the output {}", signature.outputs[count].name);
  }
  return std::nullopt;
}

std::optional<std::string> mismatch_of_attributes(const Node& node, const Signature& signature) {
  for (const Attribute& attribute : node.attributes) {
    // ONNX leaves names with two leading underscores to tools.
    if (signature.attribute(attribute.name) == nullptr && !attribute.name.starts_with("__")) {
      return "has no attribute " + attribute.name;
    }
  }
  for (const Subgraph& inner : node.subgraphs()) {
    const Parameter* declared = signature.attribute(inner.name);
    if (declared == nullptr) return "has no attribute " + inner.name;
    if (declared->kind != Parameter::Kind::graph) return "takes no graph as its " + inner.name;
  }
  for (const Parameter& parameter : signature.attributes) {
    if (parameter.optional || node.subgraph(parameter.name) != nullptr) continue;
    const bool is_given = std::ranges::find(node.attributes, parameter.name, &Attribute::name) != node.attributes.end();
    if (!is_given || parameter.kind == Parameter::Kind::graph) return "needs the attribute " + parameter.name;
  }
  return std::nullopt;
}

/// What an operator's documentation requires and its list of parameters does not show.
std::optional<std::string> mismatch_with_documentation(const Node& node, const Signature& version) {
  const bool has_second = node.input(1) != nullptr;
  if (node.is("Split") && version.since_version >= 18 && has_second == (node.attribute("num_outputs") != nullptr)) {
    return "needs either split or num_outputs";
  }
  if (node.is("Resize") && version.since_version >= 11 && node.input(2) == nullptr && node.input(3) == nullptr) {
    return "has neither scales nor sizes";
  }
  if (const auto mode = std::ranges::find(node.attributes, "mode", &Attribute::name);
      node.is("GridSample") && mode != node.attributes.end()) {
    const std::string name = node.attribute_or<std::string>("mode", "nearest");
    if (name != "nearest" && name.starts_with("bi") != (version.since_version < 20)) return "has no mode " + name;
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> signature_mismatch(const Node& node, const Signature& signature) {
  if (signature.deprecated) return "was removed";
  if (auto reason = mismatch_of_attributes(node, signature)) return reason;
  if (auto reason = mismatch_of_inputs(node, signature)) return reason;
  if (auto reason = mismatch_of_outputs(node, signature)) return reason;
  return mismatch_with_documentation(node, signature);
}

}  // namespace suture

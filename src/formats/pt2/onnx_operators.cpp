// The functions of `torch.onnx.ops`, by which a model asks for an ONNX node by name.

#include <fmt/format.h>

#include <charconv>
#include <nlohmann/json.hpp>

#include "formats/pt2/scope.hpp"
#include "support/fail.hpp"

namespace suture::pt2 {
namespace {

/// The content of the argument of that name, or null if it is left at its default or is None.
const Json* argument_named(const Json& node, std::string_view name) {
  for (const Json& input : node.at("inputs")) {
    if (text(input.at("name")) == name && !input.at("arg").contains("as_none")) return &Union(input.at("arg")).value;
  }
  return nullptr;
}

const Json& required(const Json& node, std::string_view name) {
  const Json* found = argument_named(node, name);
  if (found == nullptr) throw Malformed(fmt::format("a node lacks the argument {:?}", name));
  return *found;
}

/// None is an absent input.
Node& add_node(Scope& scope, const Json& node, const Signature& signature, Values inputs) {
  for (Value*& input : inputs) {
    const Node* maker = input->producer();
    if (maker != nullptr && maker->is("prim::Constant") && maker->attributes.empty()) input = nullptr;
  }
  while (!inputs.empty() && inputs.back() == nullptr) inputs.pop_back();
  std::size_t count = 0;
  for (const Json& output : node.at("outputs"))
    count += output.contains("as_tensors") ? output.at("as_tensors").size() : 1;
  Node& added = scope.target().append(signature, std::move(inputs), count);
  scope.bind_flat_results(node, {added.outputs().begin(), added.outputs().end()});
  return added;
}

const Signature& standard_signature(std::string_view op_type, std::int64_t opset) {
  const Signature* found = opset > 0 && opset <= INT16_MAX ? onnx_signature(op_type, static_cast<int>(opset)) : nullptr;
  if (found == nullptr)
    fail(Status::model, "it asks torch.onnx.ops for {:?} of opset {}, which ONNX does not have", op_type, opset);
  return *found;
}

/// The values of all attributes lie in one list for each type, and each attribute has a range of its list.
AttributeValue decoded(const Json& node, const std::string& type, const Json& range) {
  const auto items = [&](std::string_view list, auto convert) {
    std::vector<std::decay_t<decltype(convert(Json()))>> found;
    for (std::int64_t at = integer(range.at(0)); at < integer(range.at(1)); ++at)
      found.push_back(convert(required(node, list).at(at)));
    if (type.size() == 1 && found.size() != 1) throw Malformed("an attribute has no value");
    return type.size() == 1 ? AttributeValue(found.front()) : AttributeValue(found);
  };
  if (type.starts_with('i')) return items("attr_ints", integer);
  if (type.starts_with('f')) return items("attr_floats", real);
  return items("attr_strs", text);
}

}  // namespace

void add_onnx_operator(Scope& scope, const Json& node, std::string_view name, std::string_view overload) {
  std::int64_t opset = 0;
  overload.remove_prefix(std::min(overload.size(), std::string_view("opset").size()));
  std::from_chars(overload.data(), overload.data() + overload.size(), opset);
  const Signature& signature = standard_signature(name.substr(name.rfind(':') + 1), opset);
  Values inputs;
  std::vector<std::pair<std::string, AttributeValue>> attributes;
  for (const Json& input : node.at("inputs")) {
    const Union given(input.at("arg"));
    if (input.at("kind") != 2) {
      inputs.push_back(&scope.value(input.at("arg")));
    } else if (given.tag == "as_float") {
      attributes.emplace_back(text(input.at("name")), real(given.value));
    } else if (given.tag != "as_none" && integer(given.value) != 0) {
      attributes.emplace_back(text(input.at("name")), integer(given.value));
    }
  }
  Node& added = add_node(scope, node, signature, std::move(inputs));
  for (auto& [key, value] : attributes) added.set_attribute(key, std::move(value));
}

void add_symbolic(Scope& scope, const Json& node) {
  const std::string& op_type = text(required(node, "op_type"));
  const Json* domain = argument_named(node, "domain");
  const Json* version = argument_named(node, "version");
  const Signature& signature = domain == nullptr || text(*domain).empty() || *domain == "ai.onnx"
                                   ? standard_signature(op_type, version != nullptr ? integer(*version) : rule_opset)
                                   : open_signature(text(*domain), op_type);
  Node& added = add_node(scope, node, signature, scope.items(node.at("inputs").at(0).at("arg")));
  const Json& keys = required(node, "attr_keys");
  for (std::size_t index = 0; index < keys.size(); ++index) {
    added.set_attribute(text(keys.at(index)), decoded(node, text(required(node, "attr_types").at(index)),
                                                      required(node, "attr_pos").at(index)));
  }
}

}  // namespace suture::pt2

#include "handles/operators.hpp"

#include <algorithm>

#include "passes/repair/attribute_kinds.hpp"
#include "support/fail.hpp"
#include "support/spelling.hpp"

namespace suture::graph::detail {

const Signature& signature_named(const ir::Model& model, std::string_view op) {
  const Signature& open = open_signature(op);
  if (open.op_type.empty()) fail(Status::usage, "{:?} names no operator", op);
  const int newest = newest_opset(open.domain);
  if (newest == 0) return open;
  const auto imported = model.opsets.find(open.domain);
  const int opset = imported != model.opsets.end() ? imported->second : open.domain.empty() ? rule_opset : newest;
  if (const Signature* standard = onnx_signature(open.op_type, opset, open.domain)) return *standard;
  const auto is_called = [&](const Function& each) { return each.domain == open.domain && each.name == open.op_type; };
  if (op.starts_with("::") || std::ranges::any_of(model.functions, is_called)) return open;
  for (int later = opset + 1; later <= newest; ++later) {
    if (onnx_signature(open.op_type, later, open.domain) == nullptr) continue;
    fail(Status::usage,
         "{} came with opset {}, and the model has opset {}. Raise that with `fix`, or build it in a rule.", op, later,
         opset);
  }
  const std::string nearest = suggestion(op, onnx_operator_names());
  fail(Status::usage, "ONNX has no operator {:?}{}", op,
       nearest.empty() ? "; write a custom one as `domain::Name`, or as `::Name` if it has no domain" : nearest);
}

void require_attribute(const Signature& signature, std::string_view name) {
  if (name.empty()) fail(Status::usage, "an attribute needs a name that is not empty");
  if (signature.family != Signature::Family::onnx || signature.attribute(name) != nullptr) return;
  std::vector<std::string> known;
  std::ranges::transform(signature.attributes, std::back_inserter(known), &Parameter::name);
  fail(Status::usage, "{} has no attribute {:?}{}", signature.name, name,
       signature.input_index(name) ? "; in this opset it is an input" : suggestion(name, known));
}

AttributeValue fitted_attribute(const Signature& signature, std::string_view name, const Attribute& value) {
  require_attribute(signature, name);
  const Parameter* parameter = signature.attribute(name);
  if (parameter != nullptr && parameter->kind == Parameter::Kind::graph)
    fail(Status::usage, "the {} of {} is a graph; add it as a subgraph", name, signature.name);
  ir::Graph scratch;
  ir::Node& node = scratch.append(signature, {});
  node.set_attribute(name, to_ir(value));
  Report ignored;
  FaultLog log(ignored);
  repair_attribute_kinds(node, log);
  if (log.has_refused()) fail(Status::usage, "the attribute {} of {} cannot take this value", name, signature.name);
  return node.attributes.front().value;
}

}  // namespace suture::graph::detail

#include "handles/operators.hpp"

#include <algorithm>

#include "handles/functions.hpp"
#include "ir/search.hpp"
#include "passes/repair/attribute_kinds.hpp"
#include "support/fail.hpp"
#include "support/spelling.hpp"

namespace suture::graph::detail {

namespace {

/// A reference states the kind of its attribute, by ONNX's number for it.
ir::AttributeReference refer(Function& function, const Parameter& parameter, const std::string& name) {
  using Kind = Parameter::Kind;
  if (name.empty()) fail(Status::usage, "an attribute needs a name that is not empty");
  const bool has_default = std::ranges::count(function.default_attributes, name, &ir::Attribute::name) > 0;
  if (!has_default && std::ranges::count(function.required_attributes, name) == 0)
    function.required_attributes.push_back(name);
  const int single = parameter.kind == Kind::real     ? 1
                     : parameter.kind == Kind::string ? 3
                     : parameter.kind == Kind::tensor ? 4
                                                      : 2;
  return {name, parameter.is_list ? single + 5 : single};
}

/// Whether the operator is `function`, or a function that calls it.
bool leads_to(const ir::Model& model, const Signature& called, const Function& function) {
  ir::Graph scratch;
  const Function* first = model.function_called_by(scratch.append(called, {}));
  if (first == nullptr) return false;
  const auto callees = [&](const Function& caller) {
    std::vector<const Function*> found;
    ir::walk(*caller.body, [&](const ir::Node& node) {
      if (const Function* each = model.function_called_by(node)) found.push_back(each);
    });
    return found;
  };
  return std::ranges::count(depth_first<const Function>({first}, callees).order, &function) > 0;
}

}  // namespace

const Signature& signature_named(ir::Model& model, ir::Graph& graph, std::string_view op) {
  const Signature& open = open_signature(op);
  if (Function* function = function_around(model, graph)) {
    if (leads_to(model, open, *function)) fail(Status::usage, "a call of {} here would never end", op);
    // A function may import another opset than its model only while all its operators are the same in both.
    function->opsets[""] = model.opset();
  }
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

AttributeValue fitted_attribute(ir::Model& model, ir::Graph& graph, const Signature& signature, std::string_view name,
                                const Attribute& value) {
  require_attribute(signature, name);
  const Parameter* parameter = signature.attribute(name);
  if (parameter != nullptr && parameter->kind == Parameter::Kind::graph)
    fail(Status::usage, "the {} of {} is a graph; add it as a subgraph", name, signature.name);
  const auto* reference = std::get_if<AttributeReference>(&value);
  if (Function* function = function_around(model, graph); function && reference && parameter)
    return refer(*function, *parameter, reference->name);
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

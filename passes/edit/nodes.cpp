// The edits of a single node.

#include <fmt/ranges.h>

#include <algorithm>

#include "diagnostics/faults.hpp"
#include "ir/clone.hpp"
#include "passes/edit/literal.hpp"
#include "passes/edit/lookup.hpp"
#include "passes/edit/steps.hpp"
#include "passes/edit/weights.hpp"
#include "run/onnx_worker.hpp"
#include "support/fail.hpp"

namespace suture::editing {
namespace {

using Kind = Parameter::Kind;

/// What flows through the node: its first input that is no constant, or else its first.
Value* data_input(const Node& node) {
  const auto is_data = [](const Value* input) { return input != nullptr && input->constant() == nullptr; };
  const auto found = std::ranges::find_if(node.inputs(), is_data);
  return found == node.inputs().end() ? node.input(0) : *found;
}

/// A custom operator has no schema, so the attribute keeps its kind, or gets the one that the text suggests.
Parameter guess_parameter(const AttributeValue* old, const std::string& text) {
  if (old != nullptr && !std::holds_alternative<AttributeReference>(*old)) {
    if (std::holds_alternative<std::int64_t>(*old)) return {.kind = Kind::integer};
    if (std::holds_alternative<double>(*old)) return {.kind = Kind::real};
    if (std::holds_alternative<std::string>(*old)) return {.kind = Kind::string};
    if (std::holds_alternative<Ints>(*old)) return {.kind = Kind::integer, .is_list = true};
    if (std::holds_alternative<Reals>(*old)) return {.kind = Kind::real, .is_list = true};
    if (std::holds_alternative<Tensor>(*old)) return {.kind = Kind::tensor};
    return {.kind = std::holds_alternative<std::vector<std::string>>(*old) ? Kind::string : Kind::any, .is_list = true};
  }
  const Literal literal(text);
  if (text.empty() || !literal.reals()) return {.kind = Kind::string, .is_list = text.starts_with('[')};
  return {.kind = literal.ints() ? Kind::integer : Kind::real, .is_list = !literal.shape().empty()};
}

template <class Item>
std::optional<AttributeValue> one_or_all(const std::optional<std::vector<Item>>& items, bool is_list) {
  if (!items || (!is_list && items->size() != 1)) return std::nullopt;
  return is_list ? AttributeValue(*items) : AttributeValue(items->front());
}

std::optional<AttributeValue> read_attribute(const edits::SetAttribute& edit, const Parameter& parameter,
                                             const AttributeValue* old) {
  switch (parameter.kind) {
    case Kind::dtype:
      if (const auto dtype = parse_dtype(edit.value)) return static_cast<std::int64_t>(*dtype);
      if (const auto ints = Literal(edit.value).ints(); ints && ints->size() == 1 && dtype_from_onnx(ints->front()))
        return ints->front();
      return std::nullopt;
    case Kind::integer: return one_or_all(Literal(edit.value).ints(), parameter.is_list);
    case Kind::real: return one_or_all(Literal(edit.value).reals(), parameter.is_list);
    case Kind::string: return parameter.is_list ? AttributeValue(Literal(edit.value).words()) : edit.value;
    case Kind::tensor: {
      const Tensor* tensor = std::get_if<Tensor>(old);
      const Tensor given = read_data(edit.value, tensor != nullptr ? tensor->dtype() : DType::float32, edit.name);
      return tensor != nullptr && tensor->element_count() == 1 && given.shape().empty()
                 ? given.reshaped(tensor->shape())
                 : given;
    }
    default: fail(Status::usage, "the attribute `{}` is of a kind that cannot be written as text", edit.name);
  }
}

std::string wanted_by(const Parameter& parameter) {
  if (parameter.kind == Kind::dtype) return "a dtype";
  if (parameter.kind == Kind::integer) return parameter.is_list ? "integers, such as 1,2" : "one integer";
  return parameter.is_list ? "numbers, such as 0.5,2" : "one number";
}

/// Opsets have turned many attributes into inputs, such as `axes`.
void set_constant_input(Node& node, std::size_t index, const edits::SetAttribute& edit) {
  const Signature& signature = node.signature();
  const Parameter& parameter = signature.inputs[index];
  const Value* old = node.input(index);
  const bool is_like_first = parameter.type_variable == signature.inputs.front().type_variable && node.input(0);
  const DType dtype = old != nullptr                 ? old->type.dtype
                      : parameter.dtypes.size() == 1 ? parameter.dtypes.front()
                      : is_like_first                ? node.input(0)->type.dtype
                                                     : DType::undefined;
  Tensor tensor = read_data(edit.value, dtype, edit.name);
  const bool is_list = old != nullptr && old->type.shape ? old->type.shape->size() == 1 : edit.name.ends_with('s');
  if (is_list && tensor.shape().empty()) tensor = tensor.reshaped({1});
  node.set_input(index, &node.graph().add_initializer("", tensor));
}

/// Why ONNX Runtime rejects the node alone; it checks more than the schema. Sizes are left open, since later
/// edits may change them.
std::string runtime_error_of(const Node& node, const Opsets& opsets) try {
  Model model{.opsets = opsets};
  ValueMap map;
  for (const Value* input : operands(node)) {
    Type type = Type::tensor(input->type.dtype, input->type.shape);
    if (type.shape) std::ranges::generate(*type.shape, Dim::fresh);
    if (!map.contains(input)) map[input] = &model.graph->add_input("", type);
  }
  for (Value* output : clone_before(model.graph->exit(), node, map).outputs()) {
    output->type = {};
    if (!node.output(output->index()).uses().empty()) model.graph->add_output(*output);
  }
  return OnnxWorker(model).load_failure();
} catch (const Error& error) {
  return error.what();
}

}  // namespace

void apply(const Editor& editor, const edits::RemoveNode& edit) {
  Node& node = find_node(editor.model, edit.node);
  Value* input = data_input(node);
  for (Value* output : node.outputs()) {
    if (output->uses().empty()) continue;
    if (input == nullptr || output->index() > 0) {
      fail(Status::model, "{} cannot be bridged: it has no input to stand for its result `{}`", place_of(node),
           output->name);
    }
    const auto data_count =
        std::ranges::count_if(node.inputs(), [](const Value* each) { return each && !each->constant(); });
    if (data_count > 1 || contradicts(input->type, output->type)) {
      editor.report.note(fmt::format("In place of {}: {}, its readers now get {}: {}.", output->name, output->type,
                                     input->name, input->type));
    }
    output->replace_uses_with(*input);
  }
  node.graph().erase(node);
}

void apply(const Editor& editor, const edits::SetAttribute& edit) {
  Node& node = find_node(editor.model, edit.node);
  const Signature& signature = node.signature();
  const Parameter* declared = signature.attribute(edit.name);
  if (declared == nullptr && signature.family == Signature::Family::onnx) {
    if (const auto index = signature.input_index(edit.name)) return set_constant_input(node, *index, edit);
    std::vector<std::string> known;
    std::ranges::transform(signature.attributes, std::back_inserter(known), &Parameter::name);
    std::ranges::transform(signature.inputs, std::back_inserter(known), &Parameter::name);
    reject_unknown(signature.name + " argument", edit.name, known);
  }
  const AttributeValue* old = node.attribute(edit.name);
  if (const Function* function = editor.model.function_called_by(node); function != nullptr && old == nullptr) {
    std::vector<std::string> known = function->required_attributes;
    for (const Attribute& attribute : function->default_attributes) {
      if (known.emplace_back(attribute.name) == edit.name) old = &attribute.value;
    }
    if (std::ranges::count(known, edit.name) == 0) reject_unknown(signature.name + " attribute", edit.name, known);
  } else if (declared == nullptr && old == nullptr) {
    editor.report.note(fmt::format("The attribute {} is new to {}.", edit.name, place_of(node)));
  }
  const Parameter parameter = declared != nullptr ? *declared : guess_parameter(old, edit.value);
  std::optional<AttributeValue> value = read_attribute(edit, parameter, old);
  if (!value)
    fail(Status::usage, "`{}` of {} takes {}, not {}", edit.name, place_of(node), wanted_by(parameter), edit.value);
  // Lists depend on each other, as `pads` and `kernel_shape` do, and the next edit may set the other.
  const bool was_fine =
      declared != nullptr && !declared->is_list && runtime_error_of(node, editor.model.opsets).empty();
  node.set_attribute(edit.name, *std::move(value));
  if (const std::string objection = was_fine ? runtime_error_of(node, editor.model.opsets) : ""; !objection.empty())
    fail(Status::model, "{} cannot have {} = {}. {}", place_of(node), edit.name, edit.value, objection);
}

}  // namespace suture::editing

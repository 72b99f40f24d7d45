// The dynamo exporter flattens lists into a node's inputs, and makes attributes of all that is no tensor.

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <map>

#include "formats/placeholders/dialects.hpp"
#include "ir/placeholder.hpp"
#include "support/fail.hpp"

namespace suture {
namespace {

using Kind = Parameter::Kind;

/// The parameter that each input belongs to, from text such as `['self', 'indices', 'indices']`.
std::vector<std::string> parameter_names(const Node& node, const Signature& signature) {
  std::vector<std::string> names;
  for (const auto& [key, text] : node.annotations ? node.annotations->metadata : Properties{}) {
    if (key != "pkg.torch.onnx.input_names") continue;
    for (std::size_t open = text.find('\''); open != std::string::npos;) {
      const std::size_t close = std::min(text.find('\'', open + 1), text.size());
      names.push_back(text.substr(open + 1, close - open - 1));
      open = text.find('\'', close + 1);
    }
  }
  if (names.size() >= node.inputs().size()) return names;
  // The metadata was stripped. The inputs then go to the parameters that no attribute names, the surplus to a list.
  names.clear();
  for (const Parameter& parameter : signature.inputs) {
    if (node.attribute(parameter.name) == nullptr && parameter.kind == Kind::tensor) names.push_back(parameter.name);
  }
  const auto list = std::ranges::find_if(
      names, [&](const std::string& name) { return signature.inputs[*signature.input_index(name)].is_list; });
  if (list != names.end() && names.size() < node.inputs().size()) {
    names.insert(list, node.inputs().size() - names.size(), std::string(*list));
  }
  return names;
}

/// The shortest decimal that rounds to this float32, which is nearly always what the user wrote.
double as_written(double rounded) {
  const std::string text = fmt::format("{}", static_cast<float>(rounded));
  std::from_chars(text.data(), text.data() + text.size(), rounded);
  return rounded;
}

Value& from_text(const std::string& text, const Parameter& parameter, PlaceholderWriter& writer) {
  static const std::map<std::string_view, std::int64_t> enumerators{{"torch.strided", 0},
                                                                    {"torch.contiguous_format", 0},
                                                                    {"torch.preserve_format", 1},
                                                                    {"torch.channels_last", 2},
                                                                    {"torch.channels_last_3d", 3}};
  const auto found = enumerators.find(text);
  return parameter.kind == Kind::integer && found != enumerators.end() ? writer.integer(found->second)
                                                                       : writer.string(text);
}

Value& from_integer(std::int64_t number, const Parameter& parameter, PlaceholderWriter& writer) {
  if (parameter.kind == Kind::boolean) return writer.boolean(number != 0);
  if (parameter.kind != Kind::dtype) return writer.integer(number);
  const auto scalar_type = torch_scalar_type(dtype_from_onnx(number).value_or(DType::undefined));
  if (!scalar_type) fail(Status::model, "a placeholder has the dtype number {}, which PyTorch lacks", number);
  return writer.integer(*scalar_type);
}

Value* from_attribute(const AttributeValue& value, const Parameter& parameter, PlaceholderWriter& writer) {
  if (const auto* number = std::get_if<std::int64_t>(&value)) return &from_integer(*number, parameter, writer);
  if (const auto* real = std::get_if<double>(&value)) return &writer.real(as_written(*real));
  if (const auto* text = std::get_if<std::string>(&value)) return &from_text(*text, parameter, writer);
  if (const auto* tensor = std::get_if<Tensor>(&value)) return &writer.numbers(*tensor);
  if (const auto* numbers = std::get_if<Ints>(&value)) {
    const DType dtype = parameter.kind == Kind::boolean ? DType::boolean : DType::int64;
    return &writer.numbers(Tensor::from_ints(dtype, {std::ssize(*numbers)}, *numbers));
  }
  if (const auto* rounded = std::get_if<Reals>(&value)) {
    Reals reals;
    std::ranges::transform(*rounded, std::back_inserter(reals), as_written);
    return &writer.numbers(Tensor::from_reals(DType::float64, {std::ssize(reals)}, reals));
  }
  fail(Status::model, "a placeholder's argument {} is of a kind that PyTorch does not write", parameter.name);
}

Value* from_inputs(const std::vector<Value*>& given, const Parameter& parameter, PlaceholderWriter& writer) {
  if (given.empty()) return nullptr;
  if (given.size() == 1 && given.front() == nullptr) return &writer.none();
  const Type& first = given.front() != nullptr ? given.front()->type : Type{};
  const bool is_whole_list =
      given.size() == 1 &&
      (first.kind == Type::Kind::sequence || (parameter.kind != Kind::tensor && first.shape && !first.shape->empty()));
  return parameter.is_list && !is_whole_list ? &writer.list(given) : given.front();
}

}  // namespace

void translate_dynamo_node(Node& node) {
  // `aten.index_put_.default`
  const std::string target = node.signature().op_type;
  const std::size_t first_dot = target.find('.');
  const std::size_t last_dot = target.rfind('.');
  if (first_dot == last_dot) return;
  const std::string space = target.substr(0, first_dot);
  const std::string op_type = target.substr(first_dot + 1, last_dot - first_dot - 1);
  const std::string overload = target.ends_with(".default") ? "" : target.substr(last_dot + 1);
  const Signature* signature = torch_signature(space + "::" + op_type, overload);
  if (signature == nullptr) {
    node.set_signature(open_signature(space, op_type, overload));
    return;
  }
  const std::vector<std::string> names = parameter_names(node, *signature);
  const auto is_parameter = [&](const std::string& name) { return signature->input_index(name).has_value(); };
  // With an argument that today's schema lacks, it stays a custom operator: dropping that could change the result.
  if (names.size() < node.inputs().size() || !std::ranges::all_of(names, is_parameter) ||
      !std::ranges::all_of(node.attributes, is_parameter, &Attribute::name)) {
    node.set_attribute("writes", std::int64_t{1});
    return;
  }

  PlaceholderWriter writer(node);
  std::vector<Value*> arguments;
  for (const Parameter& parameter : signature->inputs) {
    std::vector<Value*> given;
    for (std::size_t index = 0; index < node.inputs().size(); ++index) {
      if (names[index] == parameter.name) given.push_back(node.input(index));
    }
    const AttributeValue* attribute = node.attribute(parameter.name);
    arguments.push_back(attribute ? from_attribute(*attribute, parameter, writer)
                                  : from_inputs(given, parameter, writer));
  }
  node.attributes.clear();
  node.annotations.reset();
  node.set_signature(*signature);
  node.set_inputs(std::move(arguments));
}

}  // namespace suture

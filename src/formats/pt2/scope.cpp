#include "formats/pt2/scope.hpp"

#include <fmt/format.h>

#include <map>
#include <nlohmann/json.hpp>

#include <algorithm>
#include "formats/placeholders/pytorch_origin.hpp"
#include "formats/pt2/custom_parameters.hpp"

namespace suture::pt2 {
namespace {

constexpr int max_depth = 64;

/// The tag that the items of a list would have on their own; empty if `tag` is not that of a list.
std::string_view item_tag(std::string_view tag) {
  static const std::map<std::string_view, std::string_view> tags{
      {"as_tensors", "as_tensor"},     {"as_optional_tensors", "as_optional_tensor"},
      {"as_ints", "as_int"},           {"as_floats", "as_float"},
      {"as_bools", "as_bool"},         {"as_strings", "as_string"},
      {"as_sym_ints", "as_sym_int"},   {"as_sym_floats", "as_sym_float"},
      {"as_sym_bools", "as_sym_bool"}, {"as_nested_tensors", "as_tensors"},
      {"as_int_lists", "as_ints"},     {"as_float_lists", "as_floats"}};
  const auto found = tags.find(tag);
  return found == tags.end() ? "" : found->second;
}

/// The name of the value that a tensor, a symbolic number or an object refers to; null for anything else.
const Json* name_in(const Json& content) {
  for (const char* key : {"name", "as_name"}) {
    if (content.contains(key)) return &content.at(key);
  }
  return content.contains("as_tensor") ? &content.at("as_tensor").at("name") : nullptr;
}

/// The innermost frame in the user's code, from lines such as `File "/src/model.py", line 12, in forward`.
std::string source_of(std::string_view trace) {
  constexpr std::string_view opening = "File \"";
  constexpr std::string_view middle = "\", line ";
  std::string source;
  for (std::size_t at = 0; (at = trace.find(opening)) != std::string_view::npos;) {
    trace.remove_prefix(at + opening.size());
    const std::size_t end = trace.find(middle);
    if (end == std::string_view::npos) break;
    const std::string_view path = trace.substr(0, end);
    trace.remove_prefix(end + middle.size());
    if (!is_pytorch_source(path)) source = source_line(path, trace.substr(0, trace.find_first_not_of("0123456789")));
  }
  return source;
}

bool is_autocast_dtype(DType dtype) {
  return dtype == DType::float32 || dtype == DType::float16 || dtype == DType::bfloat16;
}

/// The last path in `key,path,class;key,path,class`.
std::string_view module_of(std::string_view stack) {
  stack.remove_prefix(stack.rfind(';') + 1);
  stack.remove_prefix(stack.find(',') + 1);
  stack = stack.substr(0, stack.rfind(','));
  for (const std::string_view root : {"L['self'].", "L['self']"}) {
    if (stack.starts_with(root)) stack.remove_prefix(root.size());
  }
  return stack.starts_with("_empty_nn_module_stack") ? "" : stack;
}

}  // namespace

std::string_view python_operator(std::string_view target) {
  static const std::map<std::string_view, std::string_view> renamed{
      {"truediv", "div"}, {"mod", "remainder"}, {"and_", "__and__"},      {"or_", "__or__"},
      {"xor", "__xor__"}, {"not", "__not__"},   {"not_", "__not__"},      {"int", "Int"},
      {"trunc", "Int"},   {"float", "Float"},   {"lshift", "__lshift__"}, {"rshift", "__rshift__"}};
  std::string_view name = target.substr(target.rfind('.') + 1);
  for (const std::string_view prefix : {"sym_", "_sym_"}) {
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  }
  const auto found = renamed.find(name);
  return found == renamed.end() ? name : found->second;
}

std::pair<std::string, std::string_view> operator_named(std::string_view target) {
  constexpr std::string_view prefix = "torch.ops.";
  if (target.starts_with(prefix)) target.remove_prefix(prefix.size());
  const std::string_view space = target.substr(0, target.find('.'));
  target.remove_prefix(std::min(space.size() + 1, target.size()));
  const std::string_view name = target.substr(0, target.find('.'));
  if (space.empty() || name.empty()) throw Malformed("an operator has no name");
  target.remove_prefix(std::min(name.size() + 1, target.size()));
  return {fmt::format("{}::{}", space, name), target == "default" ? "" : target};
}

Scope::Scope(const Json& graph, Graph& target, int depth) : graph_(graph), target_(target), depth_(depth) {
  if (depth > max_depth) throw Malformed(fmt::format("its graphs are nested over {} deep", max_depth));
}

Value& Scope::named(const Json& name) const {
  const auto found = values_.find(text(name));
  if (found == values_.end()) throw Malformed(fmt::format("the value {:?} is read but never defined", text(name)));
  return *found->second;
}

void Scope::bind(const Json& argument, Value& value) {
  if (const Json* name = name_in(Union(argument).value)) values_[text(*name)] = &value;
}

const Json& Scope::tensor_meta(const Json& argument) const {
  return graph_.at("tensor_values").at(text(argument.at("as_tensor").at("name")));
}

Value* Scope::leaf(std::string_view tag, const Json& content) {
  PlaceholderWriter write = writer();
  if (tag == "as_none") return &write.none();
  if (tag == "as_tensor" || tag == "as_custom_obj") return &named(content.at("name"));
  if (tag == "as_name") return &named(content);
  if (tag.starts_with("as_sym_") || tag == "as_optional_tensor") {
    if (content.is_object()) {
      const Union inner(content);
      if (inner.tag.starts_with("as_sym_") || inner.tag == tag) throw Malformed("an argument is nested in itself");
      return leaf(inner.tag, inner.value);
    }
  }
  if (tag == "as_int") return &write.integer(integer(content));
  if (tag == "as_bool") return &write.boolean(integer(content) != 0);
  if (tag == "as_float") return &write.real(real(content));
  if (tag == "as_complex") return &write.complex(real(content.at("real")), real(content.at("imag")));
  if (tag == "as_string" || tag == "as_operator") return &write.string(text(content));
  if (tag == "as_device") return &write.string(text(content.at("type")));
  if (tag == "as_scalar_type") return &write.integer(scalar_type(content));
  if (tag == "as_layout") return &write.integer(layout(content));
  if (tag == "as_memory_format") return &write.integer(memory_format(content));
  if (tag == "as_ints") {
    Ints numbers;
    for (const Json& item : content) numbers.push_back(integer(item));
    return &write.integers(numbers);
  }
  // Only higher-order operators take a dict, as hints that do not change the results.
  if (tag == "as_string_to_argument") return &write.none();
  if (item_tag(tag).empty()) throw Malformed(fmt::format("an argument is of the unknown kind {:?}", tag));
  Values list;
  for (const Json& item : content) list.push_back(leaf(item_tag(tag), item));
  return &write.list(std::move(list));
}

Value& Scope::value(const Json& argument) {
  const Union choice(argument);
  return *leaf(choice.tag, choice.value);
}

Values Scope::items(const Json& argument) {
  const Union choice(argument);
  if (item_tag(choice.tag).empty()) return {&value(argument)};
  Values list;
  for (const Json& item : choice.value) list.push_back(leaf(item_tag(choice.tag), item));
  return list;
}

void Scope::bind_result(std::string_view tag, const Json& content, Value& value) {
  const Json* name = name_in(content);
  if (name == nullptr) return;
  values_[text(*name)] = &value;
  if (value.producer() == nullptr || !value.name.empty()) return;
  value.name = text(*name);
  if (tag != "as_tensor") return;
  // Declared sizes hold only within the ranges that the export assumed, so they are left to inference.
  const Json& meta = graph_.at("tensor_values").at(value.name);
  Shape shape(meta.at("sizes").size());
  std::ranges::generate(shape, Dim::fresh);
  value.type = Type::tensor(dtype_of(meta), std::move(shape));
}

void Scope::bind_flat_results(const Json& node, const Values& values) {
  std::size_t count = 0;
  const auto bind_next = [&](std::string_view tag, const Json& content) {
    if (count < values.size()) {
      bind_result(tag, content, *values[count]);
    } else if (tag != "as_none") {
      throw Malformed("a node has more results than its subgraph");
    }
    ++count;
  };
  for (const Json& output : node.at("outputs")) {
    const Union result(output);
    if (item_tag(result.tag).empty()) {
      bind_next(result.tag, result.value);
    } else {
      for (const Json& item : result.value) bind_next(item_tag(result.tag), item);
    }
  }
}

Node& Scope::add_operator(const Json& node, std::string_view name, std::string_view overload, Values inputs) {
  const Json& outputs = node.at("outputs");
  const Signature* signature = torch_signature(name, overload);
  const bool gives_nothing = outputs.size() == 1 && outputs.front().contains("as_none");
  const std::size_t count = signature != nullptr ? signature->outputs.size() : gives_nothing ? 0 : outputs.size();
  Node& added = writer().node(name, overload, std::move(inputs), count);
  for (std::size_t index = 0; index < std::min(count, outputs.size()); ++index) {
    const Union result(outputs.at(index));
    if (item_tag(result.tag).empty()) {
      bind_result(result.tag, result.value, added.output(index));
      continue;
    }
    const Node& unpack = writer().node("prim::ListUnpack", std::nullopt, {&added.output(index)}, result.value.size());
    for (Value* item : unpack.outputs()) bind_result(item_tag(result.tag), result.value.at(item->index()), *item);
  }
  return added;
}

bool Scope::computes_in_integers(const Json& node) const {
  const auto is_real = [&](const Json& each) {
    return each.contains("as_tensor") && is_floating(real_dtype(dtype_of(tensor_meta(each))));
  };
  return std::ranges::none_of(node.at("outputs"), is_real) &&
         std::ranges::none_of(node.at("inputs"), [&](const Json& input) { return is_real(input.at("arg")); });
}

/// The file does not hold the casts that autocast adds, but it records the dtype of each result, which is the one that
/// the operands were cast to. Normalizations take mixed dtypes as they are, and so does what writes or names a dtype.
void Scope::add_autocasts(const Json& node, const Signature& signature, Values& inputs) const {
  const Json& outputs = node.at("outputs");
  const auto is_dtype = [](const Json& input) { return input.at("arg").contains("as_scalar_type"); };
  if (outputs.empty() || !outputs.front().contains("as_tensor") || std::ranges::any_of(node.at("inputs"), is_dtype) ||
      std::ranges::any_of(signature.inputs, &Parameter::is_written))
    return;
  const DType dtype = real_dtype(dtype_of(tensor_meta(outputs.front())));
  const bool may_narrow = signature.op_type.find("norm") == std::string::npos;
  PlaceholderWriter write = writer();
  const auto cast = [&](Value* operand) {
    const Type& type = operand->type;
    const bool is_cast = type.is_ranked() && !type.shape->empty() && type.dtype != dtype &&
                         is_autocast_dtype(type.dtype) && (may_narrow || dtype == DType::float32);
    return is_cast ? &write.node("aten::to", "dtype", {operand, &write.integer(*torch_scalar_type(dtype))}).output()
                   : operand;
  };
  if (!is_autocast_dtype(dtype)) return;
  for (Value*& input : inputs) {
    if (input == nullptr) continue;
    const Node* maker = input->producer();
    if (maker == nullptr || !maker->is("prim::ListConstruct")) {
      input = cast(input);
      continue;
    }
    Values items;
    std::ranges::transform(maker->inputs(), std::back_inserter(items), cast);
    input = &write.list(std::move(items));
  }
}

void Scope::add_torch_operator(const Json& node, std::string_view target) {
  const auto [name, overload] = operator_named(target);
  if (name.starts_with("higher_order::")) return add_higher_order(*this, node, name);
  if (name.starts_with("onnx::")) return add_onnx_operator(*this, node, name, overload);
  if (name.starts_with("onnx_symbolic::")) return add_symbolic(*this, node);
  if (name == "export::access_subclass_inner_tensor") {
    const Json& given = node.at("inputs");
    const Values inputs{&value(given.at(0).at("arg")), &value(given.at(1).at("arg"))};
    return bind_flat_results(node, {&writer().node("aten::__getitem__", "Dict_str", inputs).output()});
  }
  const Signature* signature = torch_signature(name, overload);
  Values inputs;
  for (const Json& input : node.at("inputs")) {
    std::size_t index = inputs.size();
    if (signature != nullptr) {
      // A parameter that another version calls otherwise is still known by its position.
      const bool by_keyword = input.contains("kind") && input.at("kind") == 2;
      index = signature->input_index(text(input.at("name"))).value_or(by_keyword ? signature->inputs.size() : index);
      if (index >= signature->inputs.size()) {
        throw Malformed(fmt::format("it gives {} the unknown argument {:?}", name, text(input.at("name"))));
      }
    }
    inputs.resize(std::max(inputs.size(), index + 1));
    // An int beyond int64 is unsigned. Integer arithmetic wraps, and so takes its bits; all else takes its value.
    const Json& given = input.at("arg");
    const bool is_huge =
        given.contains("as_int") && given.at("as_int").is_number_unsigned() && integer(given.at("as_int")) < 0;
    inputs[index] = is_huge && !computes_in_integers(node) ? &writer().real(real(given.at("as_int"))) : &value(given);
  }
  if (is_autocast && signature != nullptr) add_autocasts(node, *signature, inputs);
  name_custom_arguments(add_operator(node, name, overload, std::move(inputs)), node.at("inputs"));
}

void Scope::add_python_operator(const Json& node, std::string_view target) {
  const std::string_view name = python_operator(target);
  Values inputs;
  for (const Json& input : node.at("inputs")) inputs.push_back(&value(input.at("arg")));
  if (name == "pos" && inputs.size() == 1) return bind_flat_results(node, inputs);
  if (name == "ite" && inputs.size() == 3)
    return bind_flat_results(node, {&add_choice(target_, *inputs[0], *inputs[1], *inputs[2])});
  add_operator(node, fmt::format("python::{}", name), "", std::move(inputs));
}

void Scope::add_node(const Json& node) {
  const Node* last = target_.exit().previous();
  const std::string& target = text(node.at("target"));
  if (target.starts_with("torch.ops.")) {
    add_torch_operator(node, target);
  } else {
    add_python_operator(node, target);
  }

  const Json& metadata = node.at("metadata");
  const auto origin =
      std::make_shared<const Origin>(Origin{.source = source_of(text_or_empty(metadata, "stack_trace"))});
  const std::string name = node_name_in_module(module_of(text_or_empty(metadata, "nn_module_stack")));
  for (Node* added = target_.exit().previous(); added != last; added = added->previous()) {
    if (added->origin || added->is("prim::Constant") || added->is("prim::ListConstruct")) continue;
    added->origin = origin;
    added->name = name;
  }
}

void Scope::add_nodes() {
  for (const Json& node : graph_.at("nodes")) add_node(node);
}

Values Scope::call(const Json& graph_argument, const Values& inputs, Graph& into) const {
  const Json& graph = graph_argument.at("as_graph").at("graph");
  const Json& parameters = graph.at("inputs");
  if (parameters.size() != inputs.size()) throw Malformed("a subgraph is given the wrong number of inputs");
  Scope inner(graph, into, depth_ + 1);
  inner.is_autocast = is_autocast;
  for (std::size_t index = 0; index < inputs.size(); ++index) inner.bind(parameters.at(index), *inputs[index]);
  inner.add_nodes();
  Values results;
  for (const Json& output : graph.at("outputs")) std::ranges::copy(inner.items(output), std::back_inserter(results));
  return results;
}

}  // namespace suture::pt2

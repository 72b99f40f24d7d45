#include "torchscript/helper/arguments.hpp"

#include <algorithm>

#include "support/fail.hpp"

namespace suture::libtorch {
namespace {

using Kind = Argument::Kind;

std::optional<DType> dtype_of_number(const Annotation& type) {
  if (type.kind == "IntType") return DType::int64;
  if (type.kind == "FloatType" || type.kind == "NumberType") return DType::float64;
  return type.kind == "BoolType" ? std::optional(DType::boolean) : std::nullopt;
}

bool is_tensor(const Annotation& type) { return type.kind == "TensorType"; }

/// Finds the keys of a dict, if the code does nothing with it but look up constant strings.
class KeyFinder {
 public:
  explicit KeyFinder(std::int64_t dict) : dict_(dict) {}

  bool search(const Block& block) {
    return std::ranges::count(block.outputs, dict_) == 0 &&
           std::ranges::all_of(block.statements, [&](const Statement& statement) { return search(statement); });
  }

  std::vector<std::string> keys;

 private:
  bool search(const Statement& statement) {
    if (const auto* text = std::get_if<std::string>(&statement.constant)) strings_[statement.outputs.at(0)] = *text;
    if (std::ranges::count(statement.inputs, dict_) == 0) {
      // The graph of a fork numbers its values anew, and sees none from outside.
      return statement.kind == "prim::fork" ||
             std::ranges::all_of(statement.blocks, [&](const Block& block) { return search(block); });
    }
    if (statement.kind != "aten::__getitem__" || !strings_.contains(statement.inputs.at(1))) return false;
    const std::string& key = strings_[statement.inputs[1]];
    if (std::ranges::count(keys, key) == 0) keys.push_back(key);
    return true;
  }

  std::int64_t dict_;
  std::map<std::int64_t, std::string> strings_;
};

std::optional<Argument> describe(const std::string& name, const Annotation& type, const Example* example);

/// `labels` end the names of the items.
std::optional<Argument> describe_items(Argument container, const std::vector<std::string>& labels,
                                       const Example* example) {
  const bool is_recorded = example != nullptr && example->items.size() == labels.size();
  const std::vector<Annotation>& types = container.annotation.items;
  for (std::size_t index = 0; index < labels.size(); ++index) {
    auto item =
        describe(container.name + "_" + labels[index], container.kind == Kind::tuple ? types[index] : types.back(),
                 is_recorded ? &example->items[index] : nullptr);
    if (!item) return std::nullopt;
    container.items.push_back(*std::move(item));
  }
  if (container.kind == Kind::dict) container.keys = labels;
  return container;
}

std::vector<std::string> positions(std::size_t count) {
  std::vector<std::string> labels;
  while (labels.size() < count) labels.push_back(std::to_string(labels.size()));
  return labels;
}

/// Gives nothing for a type that tensors cannot stand for.
std::optional<Argument> describe(const std::string& name, const Annotation& type, const Example* example) {
  const Type any_tensor = Type::tensor(DType::undefined);
  if (is_tensor(type)) {
    return Argument{Kind::tensor, name, type,
                    example != nullptr && example->type.is_tensor() ? example->type : any_tensor};
  }
  if (const auto dtype = dtype_of_number(type))
    return Argument{Kind::number, name, type, Type::tensor(*dtype, Shape{})};
  if (type.kind == "OptionalType") {
    if (is_tensor(type.items.at(0))) return Argument{Kind::optional, name, type, Type::optional(any_tensor)};
    return describe(name, type.items[0], example);
  }
  if (type.kind == "TupleType") {
    return describe_items({Kind::tuple, name, type}, type.fields.empty() ? positions(type.items.size()) : type.fields,
                          example);
  }
  if (type.kind == "ListType") {
    if (example != nullptr) return describe_items({Kind::list, name, type}, positions(example->items.size()), example);
    if (is_tensor(type.items.at(0))) return Argument{Kind::sequence, name, type, Type::sequence(any_tensor)};
    if (const auto dtype = dtype_of_number(type.items[0])) {
      return Argument{Kind::numbers, name, type, Type::tensor(*dtype, Shape{Dim::symbol(name + "_length")})};
    }
  }
  if (type.kind == "DictType" && type.items.at(0).kind == "StringType" && example != nullptr) {
    return describe_items({Kind::dict, name, type}, example->keys, example);
  }
  return std::nullopt;
}

}  // namespace

std::vector<Argument> arguments_of(const Script& script) {
  Torch& torch = script.torch();
  const std::string entry = torch.class_of(script.module()) + "." + script.entry();
  const std::vector<Parameter> parameters = torch.parameters(entry);
  const bool is_recorded = script.examples().size() + 1 == parameters.size();
  std::vector<Argument> arguments;
  for (std::size_t index = 1; index < parameters.size(); ++index) {
    const Parameter& parameter = parameters[index];
    std::optional<Argument> argument =
        describe(parameter.name, parameter.annotation, is_recorded ? &script.examples()[index - 1] : nullptr);
    if (!argument && parameter.annotation.kind == "DictType") {
      const Block inlined = torch.code(entry, Torch::Calls::inlined).value();
      if (KeyFinder finder(inlined.inputs.at(index)); finder.search(inlined)) {
        const Example read{.keys = finder.keys};
        argument = describe(parameter.name, parameter.annotation, &read);
      }
    }
    const std::optional<Object>& fallback = parameter.fallback;
    if (argument && fallback && argument->kind == Kind::tensor) {
      argument->kind = Kind::optional;
      argument->type = Type::optional(argument->type);
    }
    const bool can_be_left_out =
        argument && fallback &&
        (argument->kind == Kind::optional || (argument->kind == Kind::number && !is_none(*fallback)));
    if (fallback && !can_be_left_out) argument = Argument{Kind::fixed, parameter.name, parameter.annotation};
    if (!argument) {
      fail(Status::model,
           "its parameter {} is a {}, which tensors cannot stand for. Wrap the model in a module that "
           "takes tensors, and save that.",
           parameter.name, parameter.annotation.text);
    }
    argument->fallback = fallback;
    arguments.push_back(*std::move(argument));
  }
  return arguments;
}

}  // namespace suture::libtorch

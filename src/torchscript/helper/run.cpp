// Runs a TorchScript module as PyTorch runs it.

#include <memory>

#include "support/fail.hpp"
#include "torchscript/helper/arguments.hpp"
#include "torchscript/helper/assignment.hpp"
#include "torchscript/helper/fitting.hpp"
#include "torchscript/helper/verbs.hpp"

namespace suture::libtorch {
namespace {

using Kind = Argument::Kind;

void list_slots(const std::vector<Argument>& arguments, std::vector<Slot>& slots) {
  for (const Argument& argument : arguments) {
    if (argument.is_input()) slots.push_back({argument.name, argument.type, argument.fallback.has_value()});
    list_slots(argument.items, slots);
  }
}

/// `next` moves past the inputs that the argument takes.
Object argument_value(Kernels& kernels, const Argument& argument, Assignment::const_iterator& next) {
  if (argument.kind == Kind::fixed) return *argument.fallback;
  if (argument.is_input()) {
    Object value = input_value(kernels, *next++, argument.type);
    if (is_none(value)) return argument.fallback.value_or(value);
    if (argument.kind != Kind::number && argument.kind != Kind::numbers) return value;
    const std::optional<Object> fitted = Fitting(kernels).fit(value, argument.annotation);
    if (!fitted) fail(Status::model, "its parameter {} is a {}", argument.name, argument.annotation.text);
    return *fitted;
  }
  Objects items;
  for (std::size_t index = 0; index < argument.items.size(); ++index) {
    if (argument.kind == Kind::dict) items.emplace_back(argument.keys[index]);
    items.push_back(argument_value(kernels, argument.items[index], next));
  }
  return kernels.torch().container(argument.kind == Kind::tuple  ? Handle::Kind::tuple
                                   : argument.kind == Kind::list ? Handle::Kind::list
                                                                 : Handle::Kind::dict,
                                   items);
}

}  // namespace

Runner script_runner(Kernels& kernels, const std::string& path) {
  return [&kernels, script = std::make_shared<Script>(kernels, path, Torch::Purpose::running)](const Tensors& inputs) {
    const std::vector<Argument> arguments = arguments_of(*script);
    std::vector<Slot> slots;
    list_slots(arguments, slots);
    const Assignment assigned = assign(slots, inputs);
    Objects values;
    values.reserve(arguments.size());
    auto next = assigned.begin();
    for (const Argument& argument : arguments) values.push_back(argument_value(kernels, argument, next));
    Tensors outputs;
    flatten(kernels, kernels.torch().call_method(script->module(), script->entry(), values), outputs);
    return outputs;
  };
}

}  // namespace suture::libtorch

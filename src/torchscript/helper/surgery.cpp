// The helper's side of rewriting TorchScript. Both verbs inline the same calls in the same order, or none, so that
// values have the same numbers in both.

#include <algorithm>
#include <deque>
#include <set>

#include "support/fail.hpp"
#include "torchscript/helper/script.hpp"
#include "torchscript/helper/verbs.hpp"

namespace suture::libtorch {
namespace {

using exchange::Calls;
using exchange::Literal;
using exchange::Method;

/// Of each class of module, the outer first. Only their names are filled in.
std::vector<Method> methods_of(Script& script, Calls calls) {
  Torch& torch = script.torch();
  std::vector<Method> methods;
  std::set<std::string> classes;
  for (std::deque<std::pair<std::string, Handle>> pending{{"", script.module()}}; !pending.empty();
       pending.pop_front()) {
    const auto& [prefix, module] = pending.front();
    const std::string type = torch.class_of(module);
    if (!classes.insert(type).second) continue;
    for (const std::string& name : torch.method_names(module))
      methods.push_back({prefix + name, fmt::format("{}.{}", type, name)});
    std::vector<std::string> names = torch.attribute_names(module);
    std::ranges::sort(names);
    for (const std::string& name : names) {
      const Object child = torch.attribute(module, name);
      if (is(Handle::Kind::module, child)) pending.emplace_back(prefix + name + ".", handle_of(child));
    }
  }
  for (const Method& method : methods) {
    if (calls == Calls::inlined) torch.inline_calls(method.function);
  }
  return methods;
}

void add_callees(const Block& block, std::vector<std::string>& callees) {
  for (const Statement& each : block.statements) {
    if (each.kind == "prim::CallFunction") callees.push_back(each.receiver);
    if (each.kind == "prim::CallMethod" && !each.receiver.empty()) callees.push_back(each.receiver + "." + each.name);
    for (const Block& inner : each.blocks) add_callees(inner, callees);
  }
}

Literal literal_of(Kernels& kernels, Object constant) {
  if (is(Handle::Kind::tensor, constant)) {
    const Memory memory = kernels.torch().memory(handle_of(constant));
    const std::optional<DType> dtype = dtype_from_torch(memory.scalar_type);
    if (!memory.shape.empty() || (dtype != DType::float64 && dtype != DType::int64 && dtype != DType::boolean))
      return {};
    constant = kernels.as_python(kernels.from_torch(constant));
  }
  if (const auto* flag = std::get_if<bool>(&constant)) return {Literal::Kind::boolean, *flag ? 1 : 0};
  if (const auto* integer = std::get_if<std::int64_t>(&constant)) return {Literal::Kind::integer, *integer};
  if (const auto* real = std::get_if<double>(&constant)) return {.kind = Literal::Kind::real, .real = *real};
  if (const auto* text = std::get_if<std::string>(&constant)) return {.kind = Literal::Kind::string, .text = *text};
  return {is_none(constant) ? Literal::Kind::none : Literal::Kind::unknown};
}

exchange::Listing listing_of(Kernels& kernels, const Block& block) {
  exchange::Listing listing{.inputs = block.inputs, .outputs = block.outputs};
  for (const Statement& each : block.statements) {
    exchange::ListedNode node{each.kind, each.overload.has_value(), each.overload.value_or(""), each.inputs,
                              each.outputs};
    node.source = each.source;
    if (each.kind == "prim::Constant") node.literal = literal_of(kernels, each.constant);
    // What is forked is a graph of its own, which calls a method.
    for (const Block& inner : each.kind == "prim::fork" ? std::span<const Block>() : each.blocks)
      node.blocks.push_back(listing_of(kernels, inner));
    listing.nodes.push_back(std::move(node));
  }
  return listing;
}

}  // namespace

std::vector<Method> list_methods(Kernels& kernels, const std::string& path, Calls calls) {
  Script script(kernels, path, Torch::Purpose::saving);
  std::vector<Method> methods = methods_of(script, calls);
  std::set<std::string> listed;
  for (const Method& method : methods) listed.insert(method.function);
  for (std::size_t index = 0; index < methods.size(); ++index) {
    Method& method = methods[index];
    const Block& code = *script.code(method.function);
    method.body = listing_of(kernels, code);
    method.types = script.torch().value_types(method.function);
    for (const Parameter& parameter : script.torch().parameters(method.function))
      method.parameters.push_back(parameter.name);
    std::vector<std::string> callees;
    add_callees(code, callees);
    for (const std::string& callee : callees) {
      if (listed.insert(callee).second && script.code(callee) != nullptr)
        methods.push_back({callee.substr(callee.find('.') + 1), callee});
    }
  }
  return methods;
}

void save_patched(Kernels& kernels, const std::string& path, Calls calls, const exchange::Plans& plans,
                  const std::string& result) {
  {
    Script script(kernels, path, Torch::Purpose::saving);
    methods_of(script, calls);
    for (const auto& [function, plan] : plans) script.torch().patch(function, plan);
    script.torch().save(result, path);
  }
  // PyTorch saves some code that it cannot compile again.
  try {
    kernels.torch().load(survey(result), Torch::Purpose::reading);
  } catch (const std::exception& error) {
    fail(Status::model, "PyTorch could not load the rewritten file: {}", cause_of(error));
  }
}

}  // namespace suture::libtorch

#include "ir/ops/bindings.hpp"

#include <fmt/ranges.h>

#include <algorithm>

namespace suture {
namespace {

bool share_dtype(const Parameter& a, const Parameter& b) {
  return &a == &b || (!a.type_variable.empty() && a.type_variable == b.type_variable);
}

}  // namespace

bool Binding::covers(const Parameter* other, const Value* value) const {
  return other != nullptr && value != nullptr && value->type.is_tensor() && value->type.dtype == dtype &&
         share_dtype(*parameter, *other);
}

const Parameter* output_parameter(const Node& node, std::size_t index) {
  const std::vector<Parameter>& outputs = node.signature().outputs;
  if (index < outputs.size()) return &outputs[index];
  return !outputs.empty() && outputs.back().variadic ? &outputs.back() : nullptr;
}

Bindings bindings_of(const Node& node) {
  Bindings bindings;
  const auto bind = [&](const Parameter* parameter, const Value* value, bool is_read) {
    if (parameter == nullptr || value == nullptr) return;
    if (!value->type.is_tensor() || value->type.dtype == DType::undefined) return;
    if (std::ranges::none_of(bindings, [&](const Binding& binding) { return binding.covers(parameter, value); })) {
      bindings.push_back({parameter, value->type.dtype, is_read});
    }
  };
  for (std::size_t index = 0; index < node.inputs().size(); ++index) {
    bind(node.signature().input_at(index), node.input(index), true);
  }
  for (const Value* output : node.outputs()) bind(output_parameter(node, output->index()), output, false);
  return bindings;
}

std::string describe(const Node& node, const Bindings& bindings) {
  std::vector<DType> dtypes;
  for (const Binding& binding : bindings) {
    const std::vector<DType>& admitted = binding.parameter->dtypes;
    const bool is_informative = admitted != std::vector{binding.dtype};
    if (is_informative && std::ranges::count(dtypes, binding.dtype) == 0) dtypes.push_back(binding.dtype);
  }
  const std::string& name = node.signature().name;
  return dtypes.empty() ? name : fmt::format("{} on {}", name, fmt::join(dtypes, " and "));
}

bool schema_admits(const Bindings& bindings) {
  return std::ranges::all_of(bindings, [](const Binding& binding) {
    return std::ranges::binary_search(binding.parameter->dtypes, binding.dtype);
  });
}

bool is_mixed(const Bindings& bindings) {
  return std::ranges::any_of(bindings, [&](const Binding& a) {
    return !a.parameter->type_variable.empty() && std::ranges::any_of(bindings, [&](const Binding& b) {
      return a.dtype != b.dtype && share_dtype(*a.parameter, *b.parameter);
    });
  });
}

}  // namespace suture

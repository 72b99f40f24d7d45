#include "passes/legalize/kernels.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>
#include <unordered_map>

namespace suture {

extern const std::string_view kernel_table;

namespace {

struct Kernel {
  std::vector<int> versions;
  /// The dtypes of each type variable that it restricts.
  std::vector<std::pair<std::string_view, std::vector<DType>>> limits;
};

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (const auto part : std::views::split(text, separator)) parts.emplace_back(part.begin(), part.end());
  return parts;
}

Kernel parse_kernel(const std::vector<std::string_view>& words) {
  Kernel kernel;
  for (const std::string_view version : split(words[1], ','))
    kernel.versions.push_back(std::stoi(std::string(version)));
  for (const std::string_view limit : words | std::views::drop(2)) {
    const auto sides = split(limit, '=');
    auto& dtypes = kernel.limits.emplace_back(sides[0], std::vector<DType>()).second;
    for (const std::string_view name : split(sides[1], ',')) dtypes.push_back(parse_dtype(name).value());
  }
  return kernel;
}

const std::vector<Kernel>& kernels_of(std::string_view op_type) {
  static const auto table = [] {
    std::unordered_map<std::string_view, std::vector<Kernel>> parsed{{"", {}}};
    for (const std::string_view line : split(kernel_table, '\n')) {
      if (line.empty() || line.starts_with('#')) continue;
      const auto words = split(line, ' ');
      parsed[words[0]].push_back(parse_kernel(words));
    }
    return parsed;
  }();
  return table.at(table.contains(op_type) ? op_type : "");
}

bool takes(const Kernel& kernel, const Binding& binding) {
  return std::ranges::all_of(kernel.limits, [&](const auto& limit) {
    return limit.first != binding.parameter->type_variable || std::ranges::count(limit.second, binding.dtype) > 0;
  });
}

/// The scatter kernels are registered for every dtype, and refuse some reductions only when they run.
bool fails_when_run(const Node& node, const Bindings& bindings) {
  if (bindings.empty() || (!node.is("ScatterElements") && !node.is("ScatterND"))) return false;
  const auto reduction = node.attribute_or<std::string>("reduction", "none");
  const DType dtype = bindings.front().dtype;
  return is_half(dtype) ? reduction != "none" : dtype == DType::boolean && (reduction == "max" || reduction == "min");
}

bool has_own_kernel(const Node& node, const Bindings& bindings) {
  return std::ranges::any_of(kernels_of(node.signature().op_type), [&](const Kernel& kernel) {
    return std::ranges::count(kernel.versions, node.signature().since_version) > 0 &&
           std::ranges::all_of(bindings, [&](const Binding& binding) { return takes(kernel, binding); });
  });
}

Bindings widened(Bindings bindings, DType narrow) {
  for (Binding& binding : bindings) {
    if (binding.dtype == narrow) binding.dtype = DType::float32;
  }
  return bindings;
}

bool runs(const Node& node, const Bindings& bindings) {
  if (has_own_kernel(node, bindings)) return !fails_when_run(node, bindings);
  // ONNX Runtime falls back on the float32 kernel by itself, but only for a node that reads float16.
  const auto reads_float16 = [](const Binding& binding) { return binding.is_read && binding.dtype == DType::float16; };
  return std::ranges::any_of(bindings, reads_float16) && has_own_kernel(node, widened(bindings, DType::float16));
}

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
    const bool is_telling = admitted != std::vector{binding.dtype};
    if (is_telling && std::ranges::count(dtypes, binding.dtype) == 0) dtypes.push_back(binding.dtype);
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

bool is_usable(const Node& node, const Bindings& bindings) {
  return schema_admits(bindings) && !is_mixed(bindings) &&
         (runs(node, bindings) || runs(node, widened(bindings, DType::bfloat16)));
}

std::optional<std::string> missing_kernel(const Node& node) {
  if (node.signature().family != Signature::Family::onnx || !node.signature().domain.empty()) return std::nullopt;
  const Bindings bindings = bindings_of(node);
  return runs(node, bindings) ? std::nullopt : std::optional(describe(node, bindings));
}

}  // namespace suture

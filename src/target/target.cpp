#include "target/target.hpp"

#include <algorithm>
#include <ranges>

namespace suture {
namespace {

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (const auto part : std::views::split(text, separator)) parts.emplace_back(part.begin(), part.end());
  return parts;
}

Bindings widened(Bindings bindings, DType narrow) {
  for (Binding& binding : bindings) {
    if (binding.dtype == narrow) binding.dtype = DType::float32;
  }
  return bindings;
}

}  // namespace

Target::Target(std::string name, std::string_view kernel_table, Defects defects)
    : name_(std::move(name)), defects_(defects) {
  for (const std::string_view line : split(kernel_table, '\n')) {
    if (line.empty() || line.starts_with('#')) continue;
    const auto words = split(line, ' ');
    Kernel& kernel = kernels_.emplace(words[0], Kernel())->second;
    for (const std::string_view version : split(words[1], ','))
      kernel.versions.push_back(std::stoi(std::string(version)));
    for (const std::string_view limit : words | std::views::drop(2)) {
      const auto sides = split(limit, '=');
      auto& dtypes = kernel.dtypes[sides[0]];
      for (const std::string_view dtype : split(sides[1], ',')) dtypes.push_back(parse_dtype(dtype).value());
    }
  }
}

bool Target::has_kernel(const Node& node, const Bindings& bindings) const {
  const auto [first, last] = kernels_.equal_range(node.signature().op_type);
  return std::any_of(first, last, [&](const auto& entry) {
    const Kernel& kernel = entry.second;
    const auto takes = [&](const Binding& binding) {
      const auto limit = kernel.dtypes.find(binding.parameter->type_variable);
      return limit == kernel.dtypes.end() || std::ranges::count(limit->second, binding.dtype) > 0;
    };
    return std::ranges::count(kernel.versions, node.signature().since_version) > 0 &&
           std::ranges::all_of(bindings, takes);
  });
}

bool Target::runs(const Node& node, const Bindings& bindings) const {
  if (has_kernel(node, bindings)) return !defects_.fails_when_run(node, bindings);
  // A runtime falls back on the float32 kernel by itself, but only for a node that reads float16.
  const auto reads_float16 = [](const Binding& binding) { return binding.is_read && binding.dtype == DType::float16; };
  return std::ranges::any_of(bindings, reads_float16) && has_kernel(node, widened(bindings, DType::float16));
}

bool Target::accepts(const Node& node, const Bindings& bindings) const {
  return schema_admits(bindings) && !is_mixed(bindings) &&
         (runs(node, bindings) || runs(node, widened(bindings, DType::bfloat16)));
}

std::optional<std::string> Target::missing_kernel(const Node& node) const {
  if (node.signature().family != Signature::Family::onnx || !node.signature().domain.empty()) return std::nullopt;
  const Bindings bindings = bindings_of(node);
  return runs(node, bindings) ? std::nullopt : std::optional(describe(node, bindings));
}

}  // namespace suture

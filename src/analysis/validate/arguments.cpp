#include "analysis/validate/arguments.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

namespace suture {
namespace {

using Fault = std::optional<std::string>;

const Shape* shape_of(const Value* value) {
  return value != nullptr && value->type.shape ? &*value->type.shape : nullptr;
}

Fault axis_fault(const Node& node, const Shape& input) {
  static const std::set<std::string_view> keeps_shape{"Hardmax",         "LayerNormalization", "LogSoftmax",
                                                      "LpNormalization", "RMSNormalization",   "ScatterElements",
                                                      "Softmax"};
  const auto* axis = node.attribute<std::int64_t>("axis");
  if (axis == nullptr || !keeps_shape.contains(node.signature().name)) return std::nullopt;
  if (*axis >= -std::ssize(input) && *axis < std::ssize(input)) return std::nullopt;
  return fmt::format("its input has {} axes, and so no axis {}", input.size(), *axis);
}

Fault window_fault(const Node& node, const Shape& input) {
  if (node.signature().attribute("kernel_shape") == nullptr || input.size() < 2) return std::nullopt;
  for (const std::string_view name : {"kernel_shape", "strides", "dilations", "pads"}) {
    const Ints list = node.attribute_or(name, Ints{});
    const std::size_t count = (input.size() - 2) * (name == "pads" ? 2 : 1);
    const std::int64_t least = name == "pads" ? 0 : 1;
    const bool is_too_small = std::ranges::any_of(list, [&](std::int64_t each) { return each < least; });
    if (is_too_small || (!list.empty() && list.size() != count))
      return fmt::format("{} is {}, but must be {} numbers of at least {}", name, list, count, least);
  }
  const Shape* result = node.outputs().empty() ? nullptr : shape_of(&node.output());
  if (node.is("Conv") && result != nullptr && result->size() > 2 &&
      std::count(result->begin() + 2, result->end(), Dim(0)) > 0)
    return fmt::format("its kernel is larger than its input {}", shape_text(input));
  return std::nullopt;
}

Fault kernel_fault(const Node& node) {
  const Ints kernel = node.attribute_or("kernel_shape", Ints{});
  const Shape* weights = shape_of(node.input(node.is("QLinearConv") ? 3 : 1));
  if (kernel.empty() || weights == nullptr || node.signature().name.find("Conv") == std::string::npos)
    return std::nullopt;
  const std::optional<Ints> sizes = constant_sizes(*weights);
  if (!sizes || sizes->size() < 2 || kernel == Ints(sizes->begin() + 2, sizes->end())) return std::nullopt;
  return fmt::format("kernel_shape is {}, but its weights are {}", kernel, *sizes);
}

/// In a branch, an index may be meant for other sizes.
Fault index_fault(const Node& node, const Shape& input) {
  const Tensor* indices = node.is("Gather") && node.input(1) != nullptr ? node.input(1)->constant() : nullptr;
  if (indices == nullptr || !is_integer(indices->dtype()) || node.graph().owner() != nullptr) return std::nullopt;
  const auto given = node.attribute_or<std::int64_t>("axis", 0);
  const std::int64_t axis = given < 0 ? given + std::ssize(input) : given;
  const auto size = axis >= 0 && axis < std::ssize(input) ? input[axis].constant() : std::nullopt;
  if (!size) return std::nullopt;
  for (const std::int64_t index : indices->ints()) {
    if (index < -*size || index >= *size) return fmt::format("the index {} is beyond a size of {}", index, *size);
  }
  return std::nullopt;
}

Fault resize_fault(const Node& node) {
  const auto sizes = node.signature().input_index("sizes");
  if (!node.is("Resize") || !sizes || node.input(*sizes) != nullptr || node.input(*sizes - 1) != nullptr)
    return std::nullopt;
  return "it has neither scales nor sizes";
}

}  // namespace

std::optional<std::string> argument_fault(const Node& node) {
  if (node.signature().family != Signature::Family::onnx) return std::nullopt;
  if (Fault fault = resize_fault(node)) return fault;
  if (Fault fault = kernel_fault(node)) return fault;
  const Shape* input = shape_of(node.input(0));
  if (input == nullptr) return std::nullopt;
  for (const auto find : {axis_fault, window_fault, index_fault}) {
    if (Fault fault = find(node, *input)) return fault;
  }
  return std::nullopt;
}

}  // namespace suture

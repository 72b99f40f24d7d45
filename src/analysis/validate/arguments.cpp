#include "analysis/validate/arguments.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "ir/ops/attribute_values.hpp"

namespace suture {
namespace {

using Fault = std::optional<std::string>;

const Shape* shape_of(const Value* value) {
  return value != nullptr && value->type.shape ? &*value->type.shape : nullptr;
}

const Tensor* constant_integers(const Value* value) {
  const Tensor* tensor = value != nullptr ? value->constant() : nullptr;
  return tensor != nullptr && is_integer(tensor->dtype()) ? tensor : nullptr;
}

Fault attribute_fault(const Node& node) {
  if (const auto* count = node.attribute<std::int64_t>("num_outputs"); count && *count != std::ssize(node.outputs()))
    return fmt::format("num_outputs is {}, but it has {} outputs", *count, node.outputs().size());
  for (const auto& [name, value] : node.attributes) {
    const AttributeValues* legal = attribute_values(node.signature().name, name);
    if (legal == nullptr) continue;
    if (const auto* word = std::get_if<std::string>(&value); word && std::ranges::count(legal->words, *word) == 0)
      return fmt::format("{} is `{}`, but must be one of {}", name, *word, fmt::join(legal->words, ", "));
    if (const auto* number = std::get_if<std::int64_t>(&value);
        number && (*number < legal->min || *number > legal->max))
      return fmt::format("{} is {}, but must be at {} {}", name, *number, *number < legal->min ? "least" : "most",
                         *number < legal->min ? legal->min : legal->max);
  }
  return std::nullopt;
}

Fault axis_fault(const Node& node, const Shape& input) {
  Ints axes;
  if (const auto position = node.signature().input_index("axis"); position && constant_integers(node.input(*position)))
    axes = node.input(*position)->constant()->ints();
  if (const auto* axis = node.attribute<std::int64_t>("axis"); axis && axis_is_of_first_input(node.signature()))
    axes = {*axis};
  for (const std::int64_t axis : axes) {
    if (axis < -std::ssize(input) || axis >= std::ssize(input))
      return fmt::format("its input has {} axes, and so no axis {}", input.size(), axis);
  }
  return std::nullopt;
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

/// Only in the main graph, since in a branch an index may be meant for other sizes.
Fault index_fault(const Node& node, const Shape& input) {
  const bool is_indexed = node.signature().input_index("indices") == 1 && node.signature().input_index("data") == 0;
  const Tensor* indices = is_indexed && node.graph().owner() == nullptr ? constant_integers(node.input(1)) : nullptr;
  if (indices == nullptr) return std::nullopt;
  // GatherND and ScatterND have no `axis`: the last axis of their indices runs over the axes of the data.
  const auto* axis = node.attribute<std::int64_t>("axis");
  const std::int64_t axis_count = axis != nullptr || indices->shape().empty() ? 1 : indices->shape().back();
  const std::int64_t first =
      axis != nullptr ? *axis + (*axis < 0 ? std::ssize(input) : 0) : node.attribute_or<std::int64_t>("batch_dims", 0);
  if (first < 0 || first > std::ssize(input) - axis_count) return std::nullopt;
  for (std::int64_t position = 0; const std::int64_t index : indices->ints()) {
    const auto size = input[first + (position++ % axis_count)].constant();
    if (size && (index < -*size || index >= *size))
      return fmt::format("the index {} is beyond a size of {}", index, *size);
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> invalid_argument(const Node& node) {
  if (Fault fault = attribute_fault(node)) return fault;
  if (Fault fault = kernel_fault(node)) return fault;
  const Shape* input = shape_of(node.input(0));
  if (input == nullptr) return std::nullopt;
  for (const auto find : {axis_fault, window_fault, index_fault}) {
    if (Fault fault = find(node, *input)) return fault;
  }
  return std::nullopt;
}

}  // namespace suture

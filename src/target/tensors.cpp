#include "target/tensors.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "ir/ops/traits.hpp"

namespace suture {
namespace {

bool is_empty(const Value* value) {
  return value != nullptr && value->type.shape && element_count(*value->type.shape) == Dim(0);
}

bool is_dynamic(const Value* value) {
  return value != nullptr && value->type.shape && !constant_sizes(*value->type.shape);
}

/// An empty constant after the data is a list without items, or stands for an absent input.
bool has_empty_tensor(const Node& node) {
  const auto holds_no_data = [&](const Value* input) {
    return is_empty(input) && (input->constant() == nullptr || input == node.input(0) || node.is("Concat"));
  };
  return std::ranges::any_of(node.inputs(), holds_no_data) || std::ranges::any_of(node.outputs(), is_empty);
}

/// A constant can be cast to bool, since there is no other way to write one.
bool reads_only_constants(const Node& node) {
  return (!node.is("Cast") || node.output().type.dtype != DType::boolean) &&
         std::ranges::all_of(operands(node), [](const Value* operand) { return operand->constant() != nullptr; });
}

/// A target without scalars has no Reshape to one, so a reduction of a single element does that for a graph output.
bool makes_scalar_output(const Node& node) {
  const auto is_exit = [](const Use& use) { return use.user->is_exit(); };
  return has_trait(node, trait::reduction) && node.input(0) != nullptr && node.input(0)->type.shape == Shape{1, 1} &&
         node.output().type.shape == Shape{} && std::ranges::all_of(node.output().uses(), is_exit);
}

/// Nor has it a Reshape from one, so a scalar graph input is broadcast against a constant.
bool takes_scalar_input(const Node& node) {
  const Value* input = node.input(0);
  const Value* factor = node.input(1);
  return node.is("Mul") && input != nullptr && input->is_graph_input() && input->type.shape == Shape{} &&
         factor != nullptr && factor->constant() != nullptr && factor->type.shape == Shape{1, 1};
}

}  // namespace

DType Target::stand_in(DType dtype) const {
  if (const auto stated = stored_as.find(dtype); stated != stored_as.end()) return stated->second;
  if (has_dtype(dtype)) return dtype;
  const bool is_small =
      dtype == DType::boolean || (is_integer(dtype) && (bit_width(dtype) == 8 || bit_width(dtype) == 16));
  if (is_small && has_dtype(DType::int32) && !stored_as.contains(DType::int32)) return DType::int32;
  return (is_small || is_half(dtype)) && has_dtype(DType::float32) ? DType::float32 : dtype;
}

bool takes_stand_in(const Node& node, const Parameter* parameter, DType held) {
  if (!node.is_standard() || node.is("BitCast") || !node.subgraphs().empty()) return false;
  if (has_trait(node, trait::quantized) && !is_floating(held)) return false;
  return parameter == nullptr || std::ranges::binary_search(parameter->dtypes, held);
}

Bindings with_stand_ins(const Node& node, Bindings bindings, const Target& target) {
  for (Binding& binding : bindings) {
    const DType held = target.stand_in(binding.dtype);
    if (held != binding.dtype && takes_stand_in(node, binding.parameter, held)) binding.dtype = held;
  }
  return bindings;
}

bool becomes_arithmetic(const Node& node, const Target& target) {
  return target.stand_in(DType::boolean) != DType::boolean &&
         (node.is("And") || node.is("Or") || node.is("Xor") || node.is("Not"));
}

bool needs_stand_in(const Node& node, const Target& target) {
  if (!node.is_standard() || node.is("Cast") || has_trait(node, trait::reads_shape)) return false;
  const Bindings own = bindings_of(node);
  return becomes_arithmetic(node, target) ||
         !std::ranges::equal(own, with_stand_ins(node, own, target), {}, &Binding::dtype, &Binding::dtype);
}

std::size_t highest_rank(const Node& node) {
  std::size_t highest = 0;
  for (const auto values : {node.inputs(), node.outputs()}) {
    for (const Value* value : values) {
      if (value != nullptr && value->type.shape) highest = std::max(highest, value->type.shape->size());
    }
  }
  return highest;
}

std::size_t lowest_rank(const Node& node) {
  if (takes_scalar_input(node)) return 2;
  std::size_t lowest = SIZE_MAX;
  const auto count = [&](const Value* value) {
    if (value != nullptr && value->type.shape) lowest = std::min(lowest, value->type.shape->size());
  };
  for (const Value* input : node.inputs()) {
    const bool gives_axes = node.is("MatMul") || (input == node.input(0) && !has_trait(node, trait::elementwise));
    if (input != nullptr && (gives_axes || input->constant() == nullptr)) count(input);
  }
  if (!makes_scalar_output(node)) std::ranges::for_each(node.outputs(), count);
  return lowest;
}

std::optional<Objection> objection_to_tensors(const Node& node, const Target& target) {
  const std::string& op = node.signature().name;
  if (!target.empty_tensors && has_empty_tensor(node))
    return Objection{&fault::target_argument,
                     fmt::format("{} has no empty tensors, and this {} has one", target.name, op)};
  if (target.private_constants && reads_only_constants(node))
    return Objection{&fault::target_argument, fmt::format("{} has no {} of constants alone", target.name, op)};
  // Axes are added only once the sizes are fixed, and it is the sizes that the user must hear of.
  if (target.fixed_sizes &&
      (std::ranges::any_of(node.inputs(), is_dynamic) || std::ranges::any_of(node.outputs(), is_dynamic)))
    return std::nullopt;
  if (has_trait(node, trait::reshapes) || lowest_rank(node) >= target.min_rank) return std::nullopt;
  return Objection{&fault::target_rank, fmt::format("{} starts at rank {}, and this {} has rank {}", target.name,
                                                    target.min_rank, op, lowest_rank(node))};
}

}  // namespace suture

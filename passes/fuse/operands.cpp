#include "passes/fuse/operands.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "ir/ops/traits.hpp"
#include "rewrite/builder/onnx_call.hpp"
#include "rewrite/builder/shaping.hpp"

namespace suture::fusion {
namespace {

Ints swap_heads_and_length() { return {0, 2, 1, 3}; }

/// Returns what the Transposes before `x` read, and makes `order` refer to the axes of that.
Val before_transposes(Val x, Ints& order) {
  while (const Node* transpose = producer_if(x, "Transpose")) {
    const Ints* inner = transpose->attribute<Ints>("perm");
    if (inner == nullptr) break;
    for (std::int64_t& axis : order) axis = inner->at(axis);
    x = input_of(*transpose, 0);
  }
  return x;
}

}  // namespace

Node* producer_if(Val x, std::string_view op) {
  Node* producer = x.producer();
  return producer != nullptr && producer->is(op) ? producer : nullptr;
}

std::optional<double> single_number(Val x) {
  if (!x.is_tensor() || !x.has_rank() || element_count(x.shape()) != 1) return std::nullopt;
  const std::optional<Tensor> tensor = x.constant();
  return tensor && tensor->has_numbers() ? std::optional(tensor->reals().front()) : std::nullopt;
}

void require_fusable(DType dtype) {
  if (dtype != DType::float32 && dtype != DType::float16)
    decline(fmt::format("it computes in {}, and the fused operator takes float32 or float16", dtype));
}

Biased without_bias(Val sum) {
  const Node* node = sum.value().uses().size() == 1 ? producer_if(sum, "Add") : nullptr;
  for (std::size_t side = 0; node && side < 2; ++side) {
    const Val x = input_of(*node, side);
    const Val bias = input_of(*node, 1 - side);
    if (bias.value().constant() && x.type() == sum.type() && bias.shape() == Shape{x.dim(-1)}) return {x, bias};
  }
  return {sum, {}};
}

Val with_four_axes(Val x) {
  if (x.rank() > 4) decline(fmt::format("{} has more than four axes", x));
  return unsqueeze(x, axes_between(0, 4 - x.rank()));
}

Val permuted(Val x, Ints order) {
  const Val source = before_transposes(x, order);
  return permute(source, order);
}

Val reshaped(Val x, const Ints& target) {
  const Val result = op("Reshape", {x, target});
  while (x.type().shape != result.type().shape) {
    if (x.producer() == nullptr || !has_trait(*x.producer(), trait::reshapes)) return result;
    x = input_of(*x.producer(), 0);
  }
  return x;
}

bool merges_freely(Val heads) {
  Ints order = swap_heads_and_length();
  const Val source = before_transposes(heads, order);
  std::erase_if(order, [&](std::int64_t axis) { return source.dim(axis) == 1; });
  return std::ranges::is_sorted(order);
}

Val merged(Val heads) {
  return reshaped(permuted(heads, swap_heads_and_length()), {0, 0, heads.fixed_dim(1) * heads.fixed_dim(3)});
}

Val split(Val x, std::int64_t heads) {
  return permute(reshaped(x, {0, 0, heads, x.fixed_dim(2) / heads}), swap_heads_and_length());
}

Vals vendor_op(std::string_view name, const Vals& inputs, const Keywords& attributes, const std::vector<Type>& types) {
  Vals given = inputs;
  while (given.back().is_none()) given.pop_back();
  const Node& node = build_placeholder(open_signature("com.microsoft", name), given, attributes, types.size());
  Vals results;
  for (Value* output : node.outputs()) {
    output->type = types[output->index()];
    results.push_back(Val::of(output));
  }
  return results;
}

}  // namespace suture::fusion

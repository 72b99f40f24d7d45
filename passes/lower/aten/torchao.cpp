// The affine quantization of torchao, in which each block of a tensor has a scale and a zero point of its own.

#include <algorithm>

#include "passes/lower/aten/sizes.hpp"
#include "rewrite/builder/promotion.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

/// A tensor's axes, each split in two where it holds several blocks of several elements.
struct Blocks {
  Vals sizes;
  /// The axes that run through one block.
  Ints inner;
  /// How many blocks there are along each axis of the tensor.
  Vals counts;

  explicit Blocks(const Call& call) {
    const Val x = call["input"];
    const Vals block = call["block_size"].elements();
    if (std::ssize(block) != x.rank()) decline("its block has another rank than its input");
    for (int axis = 0; axis < x.rank(); ++axis) {
      const bool is_whole = known_equal(block[axis], x.size(axis));
      counts.push_back(is_whole ? Val(1) : floor_div(x.size(axis), block[axis]));
      if (!is_whole) sizes.push_back(counts.back());
      if (!is_whole && block[axis].is(1)) continue;
      inner.push_back(std::ssize(sizes));
      sizes.push_back(block[axis]);
    }
  }

  /// A scale or a zero point, to broadcast against the split tensor.
  Val spread(Val parameter) const {
    Vals outer = sizes;
    for (const std::int64_t axis : inner) outer[axis] = 1;
    return reshape(parameter, outer);
  }
};

Val least_level(const Call& call, DType dtype) { return call["quant_min"].value_or(lowest(dtype)); }
Val greatest_level(const Call& call, DType dtype) { return call["quant_max"].value_or(highest(dtype)); }
bool has_zero_point(const Call& call) { return !call["zero_point"].is_none() && !call["zero_point"].numel().is(0); }

/// torchao keeps a weight of 4 bits or fewer in whole bytes. This gives the same integers from two in each byte.
Val from_half_bytes(Val integers, Val least) {
  const std::optional<Tensor> weight = integers.constant();
  if (!weight || weight->dtype() != DType::int8 || weight->element_count() % 2 != 0) return integers;
  const std::string bytes = weight->bytes();
  const std::int64_t low = least.integer();
  const auto level = [low](char byte) { return static_cast<std::int8_t>(byte) - low; };
  if (!std::ranges::all_of(bytes, [&](char byte) { return level(byte) >= 0 && level(byte) < 16; })) return integers;
  std::string pairs(bytes.size() / 2, 0);
  for (std::size_t at = 0; at < pairs.size(); ++at)
    pairs[at] = static_cast<char>(level(bytes[2 * at]) + (16 * level(bytes[(2 * at) + 1])));
  const Tensor stored = Tensor::from_bytes(DType::uint8, {std::ssize(bytes) / 2, 1}, std::move(pairs));
  const Val packed = op("Cast", {stored}, {{"to", DType::int32}});
  const Val high = packed / 16;
  return concat({packed - high * 16, high}, 1) + low;
}

Results dequantize(const Call& call) {
  const Blocks blocks(call);
  const Val x = call["input"];
  const DType dtype = call["output_dtype"].as_dtype();
  const Val integers = call["quant_min"].is_none() ? x : from_half_bytes(x, call["quant_min"]);
  Val levels = reshape(integers, blocks.sizes).to(dtype);
  if (has_zero_point(call)) levels = levels - blocks.spread(call["zero_point"]).to(dtype);
  return reshape(op("aten::mul", {levels, blocks.spread(call["scale"])}), x.sizes()).to(dtype);
}

Results quantize(const Call& call) {
  const Blocks blocks(call);
  const Val x = call["input"];
  const DType dtype = call["output_dtype"].as_dtype();
  if (!is_integer(dtype)) decline("it quantizes to no integer dtype");
  Val levels = op("Round", {op("aten::mul", {reshape(x, blocks.sizes), 1 / blocks.spread(call["scale"])})});
  if (has_zero_point(call)) levels = op("aten::add", {levels, blocks.spread(call["zero_point"])});
  return reshape(op("aten::clamp", {levels, least_level(call, dtype), greatest_level(call, dtype)}), x.sizes())
      .to(dtype);
}

Results choose_parameters(const Call& call) {
  const Blocks blocks(call);
  const Val x = reshape(call["input"], blocks.sizes);
  if (blocks.inner.empty()) decline("its blocks have one element each");
  const DType levels = call["target_dtype"].as_dtype();
  const double least = least_level(call, levels).real();
  const double greatest = greatest_level(call, levels).real();
  const Val low = minimum(reduce("ReduceMin", x, blocks.inner), 0);
  const Val high = maximum(reduce("ReduceMax", x, blocks.inner), 0);

  const std::string& mapping = call["mapping_type"].text();
  const bool is_symmetric = mapping != "ASYMMETRIC";
  const Val step = !is_symmetric            ? (high - low) / (greatest - least)
                   : mapping == "SYMMETRIC" ? maximum(-low, high) / ((greatest - least) / 2)
                                            : maximum(low / least, high / greatest);
  const Val scale = maximum(step, call["eps"].value_or(float_limits(x.dtype()).tiny));
  const Val zero = is_symmetric ? full(scale.sizes(), static_cast<std::int64_t>((greatest + least + 1) / 2), x.dtype())
                                : op("Clip", {least - op("Round", {low / scale}), least, greatest});
  // With `keepdim`, the sizes are those of the blocks; else torchao drops every axis that one block spans.
  const auto shaped = [&](Val each) { return call["keepdim"].boolean() ? reshape(each, blocks.counts) : each; };
  return {shaped(scale).to(call["scale_dtype"].as_dtype_or(x.dtype())),
          shaped(zero).to(call["zero_point_dtype"].as_dtype_or(is_symmetric ? x.dtype() : DType::int32))};
}

const BuiltInRules rules{Phase::lower,
                         {{"torchao::dequantize_affine", dequantize},
                          {"torchao::quantize_affine", quantize},
                          {"torchao::choose_qparams_affine", choose_parameters}}};

}  // namespace
}  // namespace suture

// Quantizing, dequantizing and the two in one, as QuantizeLinear and DequantizeLinear.
#include "passes/lower/aten/quantization.hpp"

#include <fmt/format.h>

#include "passes/lower/aten/sizes.hpp"
#include "rewrite/builder/promotion.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

constexpr const char* quantized_tag = "quantized tensor";

bool is_byte(DType dtype) { return dtype == DType::uint8 || dtype == DType::int8; }

/// A scale or zero point in float32, to broadcast against `x`.
Val spread(Val parameter, Val axis, Val x) {
  const Val reals = parameter.to(DType::float32);
  return axis.is_none() ? reals : along_axis(reals, x.axis(axis.integer()), x.rank());
}

}  // namespace

Quantization::Quantization(Val scale, Val zero_point, DType dtype, Val axis)
    : scale(reshape(scale.to(DType::float32), axis.is_none() ? Vals{} : Vals{-1})),
      zero_point(zero_point.is_none() ? full(this->scale.sizes(), 0, dtype)
                                      : reshape(zero_point.to(dtype), this->scale.sizes())),
      axis(axis) {}

Val Quantization::quantize(Val reals) const {
  const DType dtype = zero_point.dtype();
  reals = reals.to(DType::float32);
  if (is_byte(dtype)) return op("QuantizeLinear", {reals, scale, zero_point}, {{"axis", axis}});
  if (!is_integer(dtype)) decline(fmt::format("quantizing to {} is not supported", dtype));
  const Val levels = op("Round", {reals / spread(scale, axis, reals)}) + spread(zero_point, axis, reals);
  const auto wide = [](Val x) { return x.to(DType::float64); };
  return op("Clip", {wide(levels), wide(lowest(dtype)), wide(highest(dtype))}).to(dtype);
}

Val Quantization::quantize(Val reals, Val low, Val high) const {
  const DType dtype = zero_point.dtype();
  if (!is_integer(dtype) || (low.is(lowest(dtype).real()) && high.is(highest(dtype).real()))) return quantize(reals);
  // Clamping comes first, so that nothing stands between QuantizeLinear and the DequantizeLinear that follows.
  const auto bound = [&](Val level) {
    return (level.to(DType::float32) - spread(zero_point, axis, reals)) * spread(scale, axis, reals);
  };
  return quantize(minimum(maximum(reals.to(DType::float32), bound(low)), bound(high)));
}

Val Quantization::dequantize(Val integers) const {
  if (!is_byte(integers.dtype())) return dequantize_by_arithmetic(integers);
  return op("DequantizeLinear", {integers, scale, zero_point}, {{"axis", axis}});
}

Val Quantization::dequantize_by_arithmetic(Val integers) const {
  return (integers.to(DType::float32) - spread(zero_point, axis, integers)) * spread(scale, axis, integers);
}

Quantization dynamic_quantization(Val x, bool reduce_range) {
  constexpr double least_scale = 6.1e-5;
  const int top = reduce_range ? 127 : 255;
  const Ints axes = axes_between(0, x.rank());
  const Val low = minimum(reduce("ReduceMin", x, axes), 0);
  const Val span = maximum(reduce("ReduceMax", x, axes), 0) - low;
  const Val scale = where(span == 0, 0.1, span / top);
  return {maximum(scale, least_scale), op("Round", {-low / scale}), DType::uint8};
}

bool Quantized::is(Val record) { return record.is_record(quantized_tag); }

Quantized Quantized::of(Val record) {
  if (!is(record)) decline(fmt::format("{} is not a quantized tensor", record));
  const Vals parts = record.elements();
  return {parts[0], {parts[1], parts[2], parts[0].dtype(), parts[3]}};
}

Val reals_of(Val x) {
  return map_items(x, [](Val item) { return Quantized::is(item) ? Quantized::of(item).reals() : item; });
}

Quantized Quantized::from_reals(Val reals, const Quantization& quantization) {
  return {quantization.quantize(reals), quantization};
}

Val Quantized::record() const {
  return Val::record(quantized_tag, {integers, quantization.scale, quantization.zero_point, quantization.axis});
}

namespace {

/// The operators here differ in little but the names of these arguments.
Quantization quantization_of(const Call& call, DType dtype) {
  const Val zero_point = call["zero_point"].value_or(call["zero_points"]);
  if (!zero_point.is_none() && is_floating(zero_point.dtype())) decline("its zero points are not integers");
  return {call["scale"].value_or(call["scales"]), zero_point, dtype, call["axis"]};
}

/// The integers behind a quantized `c10::ScalarType`.
DType storage_dtype(Val scalar_type) {
  switch (scalar_type.integer()) {
    case 12: return DType::int8;
    case 13: return DType::uint8;
    case 14: return DType::int32;
    default: decline("it quantizes to neither quint8, qint8 nor qint32");
  }
}

Results quantize(const Call& call) {
  return Quantized::from_reals(call["self"], quantization_of(call, storage_dtype(call["dtype"]))).record();
}

Results make_quantized(const Call& call) {
  // The weight of an embedding has zero points between the levels. Its operators take the reals.
  if (const Val zero = call["zero_point"]; is_floating(zero.dtype())) {
    const Val integers = call["self"];
    return (integers.to(DType::float32) - spread(zero, call["axis"], integers)) *
           spread(call["scale"], call["axis"], integers);
  }
  return Quantized{call["self"], quantization_of(call, call["self"].dtype())}.record();
}

Results dequantize(const Call& call) {
  return map_items(reals_of(call.arguments.at(0)), [](Val x) { return x.to(DType::float32); });
}

Results int_repr(const Call& call) { return Quantized::of(call["self"]).integers; }

Results fake_quantize(const Call& call) {
  const Val x = call["self"];
  const std::int64_t low = call["quant_min"].integer();
  const std::int64_t high = call["quant_max"].integer();
  const bool fits_byte = low >= 0 ? high <= UINT8_MAX : low >= INT8_MIN && high <= INT8_MAX;
  const DType dtype = !fits_byte ? DType::int32 : low >= 0 ? DType::uint8 : DType::int8;
  const Quantization quantization = quantization_of(call, dtype);
  const Val y = quantization.dequantize(quantization.quantize(x, low, high)).to(x.dtype());
  const Val enabled = call["fake_quant_enabled"];
  return enabled.is_none() ? y : where(reshape(enabled, {}) >= 1, y, x);
}

// The operators of `torch.export`'s quantization work on plain integer tensors.

Results quantize_to_integers(const Call& call) {
  return quantization_of(call, call["dtype"].as_dtype()).quantize(call["input"], call["quant_min"], call["quant_max"]);
}

Results dequantize_integers(const Call& call) {
  const Val integers = call["input"];
  const Val reals = quantization_of(call, integers.dtype()).dequantize(integers);
  return reals.to(call["out_dtype"].as_dtype_or(DType::float32));
}

std::optional<Call> dequantization_of(Val x) {
  Node* node = x.producer();
  return node != nullptr && node->is("DequantizeLinear") ? std::optional(Call::of(*node)) : std::nullopt;
}

/// The second factor of a MatMul. Unless the first is statically quantized too, ONNX Runtime fuses a DequantizeLinear
/// of it into a MatMulNBits that rounds the first to 8 bits.
Results matmul_weight(const Call& call) {
  const Val weight = call[1];
  const bool is_transposed =
      weight.producer() != nullptr && weight.producer()->is("Transpose") && weight.has_rank() && weight.rank() == 2;
  const std::optional<Call> stored = dequantization_of(is_transposed ? Val::of(weight.producer()->input(0)) : weight);
  const std::optional<Call> input = dequantization_of(call[0]);
  if (!stored || (input && (*input)[1].is_constant())) return weight;
  const Val integers = (*stored)[0];
  const Val scale = (*stored)[1];
  if (scale.rank() > 1 || scale.dtype() != DType::float32) return weight;
  const Quantization quantization(scale, (*stored)[2], integers.dtype(), scale.rank() == 0 ? Val() : (*stored)["axis"]);
  const Val reals = quantization.dequantize_by_arithmetic(integers);
  return is_transposed ? transpose(reals, 0, 1) : reals;
}

const BuiltInRules rules{Phase::lower,
                         {{"core::matmul_weight", matmul_weight},
                          {"aten::quantize_per_tensor", quantize},
                          {"aten::quantize_per_channel", quantize},
                          {"aten::_make_per_tensor_quantized_tensor", make_quantized},
                          {"aten::_make_per_channel_quantized_tensor", make_quantized},
                          {"aten::dequantize", dequantize, Rule::Takes::anything},
                          {"aten::int_repr", int_repr, Rule::Takes::anything},
                          {"aten::fake_quantize_per_tensor_affine", fake_quantize},
                          {"aten::fake_quantize_per_channel_affine", fake_quantize},
                          {"aten::fake_quantize_per_tensor_affine_cachemask", fake_quantize},
                          {"aten::fake_quantize_per_channel_affine_cachemask", fake_quantize},
                          {"aten::_fake_quantize_per_tensor_affine_cachemask_tensor_qparams", fake_quantize},
                          {"quantized_decomposed::quantize_per_tensor", quantize_to_integers},
                          {"quantized_decomposed::quantize_per_channel", quantize_to_integers},
                          {"quantized_decomposed::dequantize_per_tensor", dequantize_integers},
                          {"quantized_decomposed::dequantize_per_channel", dequantize_integers}}};

}  // namespace
}  // namespace suture

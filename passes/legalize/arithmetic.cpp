// Operators on bits, quantization and Erf, in terms of plainer arithmetic.

#include <cmath>

#include "passes/lower/aten/approximation.hpp"
#include "rewrite/builder/promotion.hpp"
#include "rewrite/builder/shaping.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

Val shifted(Val x, Val by, const char* direction) {
  return op("BitShift", {x.to(DType::uint64), by.to(DType::uint64)}, {{"direction", direction}});
}

/// Spreads the bits of each number along a new axis, and sums those that the operation keeps.
Results bitwise(const Call& call) {
  const DType dtype = call[0].dtype();
  if (!is_integer(dtype)) return Results::no_match();
  const Val places = arange(bit_width(dtype));
  const auto bits = [&](Val x) {
    return op("Mod", {shifted(unsqueeze(x, {-1}), places, "RIGHT"), 2}).to(DType::int64);
  };
  const Val count = bits(call[0]) + bits(call[1]);
  const Val is_set = call.is("BitwiseAnd") ? count == 2 : call.is("BitwiseOr") ? count > 0 : count == 1;
  return reduce("ReduceSum", shifted(is_set, places, "LEFT").to(DType::int64), {-1}).to(dtype);
}

/// A right shift keeps the sign if the bits of a negative number are inverted before and after.
Results signed_shift(const Call& call) {
  const Val x = call["X"];
  if (!is_integer(x.dtype()) || is_unsigned(x.dtype())) return Results::no_match();
  if (call["direction"].text() == "LEFT") return shifted(x, call["Y"], "LEFT").to(x.dtype());
  const auto inverted = [&](Val bits) { return where(x < 0, -1 - bits, bits); };
  return inverted(shifted(inverted(x), call["Y"], "RIGHT").to(x.dtype()));
}

DType precision(const Call& call) {
  return call[0].dtype() == DType::float64 || call[1].dtype() == DType::float64 ? DType::float64 : DType::float32;
}

/// A scale or zero point as a float, laid along the axis of `x` that it is given for.
Val spread(Val parameter, const Call& call) {
  const Val x = call[0];
  parameter = parameter.to(precision(call));
  if (parameter.numel().is(1)) return reshape(parameter, {});
  const std::int64_t axis = x.axis(call["axis"].integer());
  const Val block = call["block_size"].value_or(0);
  if (!block.is(0)) return gather(parameter, axis, arange(x.size(axis)) / block);
  return unsqueeze(parameter, axes_between(1, x.rank() - axis));
}

bool is_whole_bytes(DType dtype) { return is_integer(dtype) && bit_width(dtype) >= 8; }

Results dequantize(const Call& call) {
  if (!is_whole_bytes(call[0].dtype()) || bit_width(call[1].dtype()) < 16) return Results::no_match();
  const Val x = call[0].to(precision(call));
  const Val centred = call[2].is_none() ? x : x - spread(call[2], call);
  return (centred * spread(call[1], call)).to(Val::of(&call.node->output()).dtype());
}

Results quantize(const Call& call) {
  const DType dtype = Val::of(&call.node->output()).dtype();
  if (!is_whole_bytes(dtype) || bit_width(call[1].dtype()) < 16) return Results::no_match();
  const Val steps = op("Round", {call[0].to(precision(call)) / spread(call[1], call)});
  const Val moved = call[2].is_none() ? steps : steps + spread(call[2], call);
  return op("Clip", {moved, lowest(dtype).to(moved.dtype()), highest(dtype).to(moved.dtype())}).to(dtype);
}

/// From 6 on, it is 1 in float64.
Results error_function(const Call& call) {
  if (!is_floating(call[0].dtype())) return Results::no_match();
  const Val x = widened(call[0]);
  const Val square = x * x;
  const Val near =
      approximate(minimum(square, 4), 0, 4, [](long double at) { return std::erf(std::sqrt(at)) / std::sqrt(at); });
  const Val far =
      approximate(minimum(op("Abs", {x}), 6), 2, 6, [](long double at) { return std::erfc(at) * std::exp(at * at); });
  return where(square < 4, x * near, op("Sign", {x}) * (1 - (far * op("Exp", {-square})))).to(call[0].dtype());
}

const BuiltInRules rules{Phase::legalize,
                         {{"BitwiseAnd", bitwise},
                          {"BitwiseOr", bitwise},
                          {"BitwiseXor", bitwise},
                          {"BitShift", signed_shift},
                          {"Erf", error_function},
                          {"DequantizeLinear", dequantize},
                          {"QuantizeLinear", quantize}}};

}  // namespace
}  // namespace suture

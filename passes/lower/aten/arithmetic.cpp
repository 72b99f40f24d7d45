// Arithmetic whose form depends on the dtype or on the value of an operand. The rest is in arithmetic.rules.

#include "rewrite/builder/promotion.hpp"
#include "rewrite/builder/shaping.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

bool is_constant_scalar(Val x) { return x.has_rank() && x.rank() == 0 && x.is_constant(); }

Val power_by_squaring(Val base, std::int64_t exponent) {
  if (exponent == 0) return full(base.sizes(), 1, base.dtype());
  if (exponent == 1) return base;
  const Val half = power_by_squaring(base, exponent / 2);
  return exponent % 2 == 0 ? half * half : half * half * base;
}

Val any_nonzero(Val x) { return op("aten::any", {x}); }

/// ONNX Runtime's Pow goes through float64, and so loses the low bits of large integers.
Results integer_power(const Call& call) {
  const DType dtype = result_type({call[0], call[1]});
  if (is_constant_scalar(call[1]) && call[1].integer() >= 0)
    return power_by_squaring(call[0].to(dtype), call[1].integer());

  const Vals sizes = broadcast_sizes({call[0], call[1]});
  const Val base = expand(call[0].to(DType::int64), sizes);
  const Val exponent = call[1].to(DType::int64);
  const Vals last = loop_while(
      64, {full(sizes, 1, DType::int64), base, op("Abs", {exponent})},
      [](const Vals& state) { return any_nonzero(state[2]); },
      [](Val, const Vals& state) -> Vals {
        const Val product = state[0];
        const Val square = state[1];
        const Val bits = state[2];
        return {where(floor_mod(bits, 2) == 1, product * square, product), square * square, bits / 2};
      });
  const Val is_fraction = exponent < 0 && op("Abs", {base}) != 1;
  return where(is_fraction, 0, last[0]).assume_shape(sizes).to(dtype);
}

/// Euclid's algorithm, on all elements at once.
Results gcd(const Call& call) {
  const Vals operands = promote({call["self"], call["other"]});
  const Vals sizes = broadcast_sizes(operands);
  const auto magnitude = [&](Val x) { return expand(op("Abs", {x.to(DType::int64)}), sizes); };
  const Vals last = loop_while(
      {}, {magnitude(operands[0]), magnitude(operands[1])}, [](const Vals& pair) { return any_nonzero(pair[1]); },
      [](Val, const Vals& pair) -> Vals {
        const Val done = pair[1] == 0;
        return {where(done, pair[0], pair[1]), floor_mod(pair[0], where(done, 1, pair[1]))};
      });
  return last[0].assume_shape(sizes).to(operands[0].dtype());
}

/// As a product or a quotient, since BitShift takes no signed integers. A count out of range shifts all bits out.
Results shift(const Call& call) {
  const bool left = call.is("aten::bitwise_left_shift");
  const std::int64_t limit = left ? 64 : 63;  // 2**63 wraps, which is harmless in a product but not in a quotient
  Ints powers;
  for (std::int64_t bit = 0; bit < limit; ++bit) powers.push_back(static_cast<std::int64_t>(std::uint64_t{1} << bit));

  const Vals operands = promote({call["self"], call["other"]});
  const Val x = operands[0].to(DType::int64);
  const Val count = operands[1].to(DType::int64);
  const auto shifted = [&](Val power) { return left ? x * power : floor_div(x, power); };
  if (is_constant_scalar(count) && count.integer() >= 0 && count.integer() < limit) {
    return shifted(powers[static_cast<std::size_t>(count.integer())]).to(operands[0].dtype());
  }
  const Val in_range = count >= 0 && count < limit;
  const Val power = gather(Tensor::from_ints(DType::int64, {limit}, powers), 0, where(in_range, count, 0));
  const Val emptied = left ? Val(0) : -(x < 0).to(DType::int64);
  return where(in_range, shifted(power), emptied).to(operands[0].dtype());
}

/// The slopes lie along the channel axis, while PRelu broadcasts from the last.
Results prelu(const Call& call) {
  const Val x = call["self"];
  const Val slopes = call["weight"];
  if (x.rank() < 2) return op("PRelu", {x, reshape(slopes, {})});
  return op("PRelu", {x, slopes.rank() == 0 ? slopes : unsqueeze(slopes, axes_between(1, x.rank() - 1))});
}

/// Tensors of different shapes are unequal, even if they broadcast.
Results equal_tensors(const Call& call) {
  const Val x = call["self"];
  const Val y = call["other"];
  if (x.rank() != y.rank()) return Val(false);
  Val same_shape = true;
  for (int axis = 0; axis < x.rank(); ++axis) same_shape = same_shape && x.size(axis) == y.size(axis);
  return Results::of(if_else(
      same_shape, [&] { return Vals{op("aten::all", {op("aten::eq", {x, y})}).as_number()}; },
      [] { return Vals{false}; }));
}

const BuiltInRules rules{Phase::lower,
                         {{"core::integer_power", integer_power},
                          {"aten::gcd", gcd},
                          {"aten::bitwise_left_shift", shift},
                          {"aten::bitwise_right_shift", shift},
                          {"aten::prelu", prelu},
                          {"aten::equal", equal_tensors}}};

}  // namespace
}  // namespace suture

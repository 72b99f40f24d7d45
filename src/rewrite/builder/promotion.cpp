#include "rewrite/builder/promotion.hpp"

#include <fmt/format.h>

#include <array>
#include <limits>

namespace suture {
namespace {

enum class Category : std::uint8_t { none, boolean, integer, floating, complex };

Category category(DType dtype) {
  if (is_complex(dtype)) return Category::complex;
  if (is_floating(dtype)) return Category::floating;
  if (is_integer(dtype)) return Category::integer;
  return dtype == DType::boolean ? Category::boolean : Category::none;
}

/// A weaker operand matters only if its category is higher.
DType combine(DType stronger, DType weaker) {
  if (category(weaker) <= category(stronger)) return stronger;
  if (is_complex(weaker) && is_floating(stronger)) return complex_dtype(stronger);
  return promote_types(stronger, weaker);
}

/// The promoted dtype of the tensors with axes, of the 0-d tensors, and of the Python numbers.
struct Ranks {
  DType dimensioned = DType::undefined;
  DType zero_dimensional = DType::undefined;
  DType numbers = DType::undefined;

  void add(Val operand) {
    if (operand.is_none()) return;
    if (operand.is_list()) {
      for (const Val item : operand.elements()) add(item);
    } else if (operand.is_number()) {
      const DType own = operand.dtype();
      numbers = promote_types(numbers, is_complex(own) ? DType::complex64 : is_floating(own) ? DType::float32 : own);
    } else {
      DType& rank = operand.type().shape == Shape{} ? zero_dimensional : dimensioned;
      rank = promote_types(rank, operand.dtype());
    }
  }
};

Val extreme(DType dtype, bool is_high) {
  if (is_floating(dtype))
    return Tensor::from_reals(dtype, {}, {(is_high ? 1 : -1) * std::numeric_limits<double>::infinity()});
  if (dtype == DType::boolean || is_unsigned(dtype)) return Tensor::from_ints(dtype, {}, {is_high ? -1 : 0});
  const std::int64_t most = std::numeric_limits<std::int64_t>::max() >> (64 - bit_width(dtype));
  return Tensor::from_ints(dtype, {}, {is_high ? most : -most - 1});
}

}  // namespace

DType promote_types(DType a, DType b) {
  if (a == b || b == DType::undefined) return a;
  if (a == DType::undefined) return b;
  if (is_complex(a) || is_complex(b)) return complex_dtype(promote_types(real_dtype(a), real_dtype(b)));
  if (category(a) != category(b)) return category(a) > category(b) ? a : b;
  if (is_floating(a) && bit_width(a) == bit_width(b)) return DType::float32;
  if (is_integer(a) && is_unsigned(a) != is_unsigned(b)) {
    const auto [unsigned_one, signed_one] = is_unsigned(a) ? std::pair(a, b) : std::pair(b, a);
    if (unsigned_one != DType::uint8) decline(fmt::format("PyTorch does not promote {} with {}", a, b));
    return signed_one == DType::int8 ? DType::int16 : signed_one;
  }
  return bit_width(a) > bit_width(b) ? a : b;
}

DType result_type(const Vals& operands, Promotion policy) {
  Ranks ranks;
  for (const Val operand : operands) ranks.add(operand);
  const DType common = combine(ranks.dimensioned, combine(ranks.zero_dimensional, ranks.numbers));
  if (policy == Promotion::common || category(common) >= Category::floating) {
    return policy == Promotion::precise ? compute_dtype(common) : common;
  }
  return policy == Promotion::summing ? DType::int64 : DType::float32;
}

Vals promote(const Vals& operands, Promotion policy) {
  const DType dtype = result_type(operands, policy);
  const auto cast = [&](Val operand) { return operand.is_sequence() ? operand : operand.to(dtype); };
  Vals promoted;
  for (const Val operand : operands) {
    Vals items = operand.is_list() ? operand.elements() : Vals{};
    for (Val& item : items) item = cast(item);
    promoted.push_back(operand.is_list() ? Val(items) : cast(operand));
  }
  return promoted;
}

DType compute_dtype(DType dtype) { return is_half(dtype) ? DType::float32 : dtype; }

Val widened(Val x) { return x.is_none() ? x : x.to(compute_dtype(x.dtype())); }

Val lowest(DType dtype) { return extreme(dtype, false); }
Val highest(DType dtype) { return extreme(dtype, true); }

FloatLimits float_limits(DType dtype) {
  using Single = std::numeric_limits<float>;
  using Double = std::numeric_limits<double>;
  switch (real_dtype(dtype)) {
    case DType::float16: return {65504, 0x1p-14, 0x1p-10};
    case DType::bfloat16: return {0x1.FEp127, Single::min(), 0x1p-7};
    case DType::float32: return {Single::max(), Single::min(), Single::epsilon()};
    case DType::float64: return {Double::max(), Double::min(), Double::epsilon()};
    default: decline(fmt::format("{} is not a floating dtype", dtype));
  }
}

}  // namespace suture

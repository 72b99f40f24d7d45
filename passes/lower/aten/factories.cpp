// The factories that the others, in factories.rules, are made from.

#include <cmath>

#include "rewrite/builder/promotion.hpp"
#include "rewrite/builder/shaping.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

/// The dtype that PyTorch gives a Python number.
DType default_dtype(Val number) {
  if (number.is_complex()) return DType::complex64;
  return is_floating(number.dtype()) ? DType::float32 : number.dtype();
}

Results filled(const Call& call) {
  const Val value = call["fill_value"];
  return full(call["size"].elements(), value, call["dtype"].as_dtype_or(default_dtype(value)));
}

/// A whole float such as 2.0 as an int; any other number as it is.
Val whole_as_int(Val number) {
  constexpr double exact_limit = 0x1p53;
  if (!is_floating(number.dtype()) || !number.is_constant()) return number;
  const double value = number.real();
  return value == std::floor(value) && std::abs(value) < exact_limit ? Val(static_cast<std::int64_t>(value)) : number;
}

/// start, start + step, ... Range would add up the rounding errors of its steps.
Val progression(Val start, Val step, Val count, DType dtype) {
  const DType exact = is_floating(dtype) ? compute_dtype(dtype) : DType::int64;
  Val values = arange(count).to(exact);
  if (!step.is(1)) values = values * step.to(exact);
  return (start.is(0) ? values : values + start.to(exact)).to(dtype);
}

Results half_open_range(const Call& call) {
  const Vals given = {call["start"].value_or(0), call["end"], call["step"].value_or(1)};
  const DType dtype = call["dtype"].as_dtype_or(is_floating(result_type(given)) ? DType::float32 : DType::int64);
  // For int64 alone, PyTorch drops the fractions before it counts the elements.
  const auto bound = [&](Val number) {
    return dtype == DType::int64 ? number.to(dtype).as_number() : whole_as_int(number);
  };
  const Val start = bound(given[0]);
  const Val end = bound(given[1]);
  const Val step = bound(given[2]);
  if (is_floating(result_type({start, end, step}))) {
    return progression(start, step, op("python::ceil", {(end - start) / step}), dtype);
  }
  return op("Range", {start.to(DType::int64), end.to(DType::int64), step.to(DType::int64)}).to(dtype);
}

Results closed_range(const Call& call) {
  const Val step = call["step"].value_or(1);
  const Val count = op("python::floor", {(call["end"] - call["start"]) / step}) + 1;
  return progression(call["start"], step, count, call["dtype"].as_dtype_or(DType::float32));
}

/// The points of a linspace of `dtype`, before they are rounded to it. Each half counts from its own end, so that both
/// ends are exact.
Val evenly_spaced(const Call& call, DType dtype) {
  const DType exact = is_floating(dtype) ? compute_dtype(dtype) : DType::float64;
  const Val start = call["start"].to(dtype).to(exact);
  const Val end = call["end"].to(dtype).to(exact);
  const Val count = call["steps"];
  const Val step = (end - start) / maximum(count - 1, 1).to(exact);
  const Val index = arange(count);
  return where(index < maximum(floor_div(count, 2), 1), start + step * index.to(exact),
               end - step * (count - 1 - index).to(exact));
}

Results linspace(const Call& call) {
  const DType dtype = call["dtype"].as_dtype_or(DType::float32);
  return evenly_spaced(call, dtype).to(dtype);
}

Results logspace(const Call& call) {
  const DType dtype = call["dtype"].as_dtype_or(DType::float32);
  const Val exponents = evenly_spaced(call, dtype);
  return op("Pow", {call["base"].to(exponents.dtype()), exponents}).to(dtype);
}

const BuiltInRules rules{Phase::lower,
                         {{"aten::full", filled, Rule::Takes::anything},
                          {"aten::arange", half_open_range},
                          {"aten::range", closed_range},
                          {"aten::linspace", linspace},
                          {"aten::logspace", logspace}}};

}  // namespace
}  // namespace suture

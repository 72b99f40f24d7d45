// Reductions over axes. Those that are formulas in these are in reductions.rules.

#include <algorithm>
#include <cmath>

#include "rewrite/builder/promotion.hpp"
#include "rewrite/builder/shaping.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

/// What to reduce over, as the arguments `dim` and `keepdim` say.
struct Over {
  Ints axes;
  bool keep = false;

  Val operator()(std::string_view reduction, Val x) const { return reduce(reduction, x, axes, keep); }
  Over kept() const { return {axes, true}; }
  Val dropped_from(Val x) const { return keep ? x : squeeze(x, axes); }
  /// How many elements of `x` go into each result.
  Val count(Val x) const {
    Vals sizes;
    for (const std::int64_t axis : axes) sizes.push_back(x.size(axis));
    return product(sizes);
  }
};

/// Naming no axis means all of them. A 0-d tensor admits an axis, but has none to reduce.
Over over(const Call& call) {
  const Val x = call["self"];
  Ints axes = call["dim"].integers();
  for (std::int64_t& axis : axes) axis = x.axis(axis);
  if (axes.empty() || x.rank() == 0) axes = axes_between(0, x.rank());
  std::ranges::sort(axes);
  return {axes, call["keepdim"].value_or(false).boolean()};
}

/// The input, in the dtype that the argument `dtype` or else `policy` gives it.
Val operand(const Call& call, Promotion policy) {
  const Val x = call["self"];
  return x.to(call["dtype"].as_dtype_or(result_type({x}, policy)));
}

Results sum(const Call& call) { return over(call)("ReduceSum", operand(call, Promotion::summing)); }
Results prod(const Call& call) { return over(call)("ReduceProd", operand(call, Promotion::summing)); }

/// ONNX Runtime's ReduceLogSumExp underflows where the first element is -inf, as in a masked row.
Results logsumexp(const Call& call) {
  const Val x = operand(call, Promotion::floating);
  const Over axes = over(call);
  const Val wide = widened(x);
  const Val peak = axes.kept()("ReduceMax", wide);
  const Val shift = where(op("IsInf", {peak}), 0, peak);
  return (op("Log", {axes("ReduceSum", op("Exp", {wide - shift}))}) + axes.dropped_from(shift)).to(x.dtype());
}

/// The mean of nothing is NaN, which ReduceMean does not promise.
Val mean_of(Val x, const Over& over) {
  const Val count = over.count(x);
  if (count.symbolic().lower_bound() > 0) return over("ReduceMean", x);
  return (over("ReduceSum", widened(x)) / count).to(x.dtype());
}

Results mean(const Call& call) { return mean_of(operand(call, Promotion::floating), over(call)); }

/// `var`, `std`, `var_mean` and `std_mean`.
Results spread(const Call& call) {
  const Over axes = over(call);
  const DType dtype = call["self"].dtype();
  const Val x = widened(call["self"]);
  const Val centre = mean_of(x, axes.kept());
  const Val deviation = x - centre;
  const Val squares = deviation * deviation;
  const Val correction = call["correction"].value_or(call["unbiased"].value_or(true).boolean() ? 1 : 0);
  Val result =
      correction.is(0) ? mean_of(squares, axes) : axes("ReduceSum", squares) / maximum(axes.count(x) - correction, 0);
  if (call.is("aten::std") || call.is("aten::std_mean")) result = op("Sqrt", {result});
  if (call.is("aten::var") || call.is("aten::std")) return result.to(dtype);
  return {result.to(dtype), axes.dropped_from(centre).to(dtype)};
}

/// `any`, or `all`: that there is no element of the other kind.
Results quantify(const Call& call) {
  const Val x = call["self"];
  const Val dim = call["dim"];
  const bool all = call.is("aten::all");
  const DType dtype = x.dtype() == DType::uint8 ? DType::uint8 : DType::boolean;
  const Val truth = x.to(DType::boolean);
  if (x.rank() == 0 || (dim.is_list() && dim.elements().empty())) return truth.to(dtype);
  const Val found = over(call)("ReduceMax", (all ? !truth : truth).to(DType::int32));
  return (all ? found < 1 : found > 0).to(dtype);
}

// In PyTorch, NaN is both the largest and the smallest value; ONNX leaves its place open.

Val has_nan(Val x, const Over& over) { return op("IsNaN", {over("ReduceL1", x)}); }

Val first_extreme(bool largest, Val x, std::int64_t axis, bool keep) {
  const Keywords keywords = {{"axis", axis}, {"keepdims", keep ? 1 : 0}};
  const Val index = op(largest ? "ArgMax" : "ArgMin", {x.dtype() == DType::boolean ? x.to(DType::int32) : x}, keywords);
  if (!is_floating(x.dtype())) return index;
  const Val first_nan = op("ArgMax", {op("IsNaN", {x}).to(DType::int32)}, keywords);
  return where(has_nan(x, {{axis}, keep}), first_nan, index);
}

Val extreme_of(bool largest, Val x, const Over& over) {
  if (over.axes.empty()) return x;
  if (x.dtype() == DType::boolean) return extreme_of(largest, x.to(DType::int32), over).to(DType::boolean);
  const Val extreme = over(largest ? "ReduceMax" : "ReduceMin", x);
  return is_floating(x.dtype()) ? where(has_nan(x, over), std::nan(""), extreme) : extreme;
}

Results extreme(const Call& call) { return extreme_of(call.is("aten::amax"), call["self"], over(call)); }

Results extreme_index(const Call& call) {
  const Val x = call["self"];
  const bool largest = call.is("aten::argmax");
  const bool keep = call["keepdim"].boolean();
  if (x.rank() == 0) return Val(0).to(DType::int64);
  if (!call["dim"].is_none()) return first_extreme(largest, x, x.axis(call["dim"].integer()), keep);
  const Val index = first_extreme(largest, flatten(x), 0, false);
  return keep ? unsqueeze(index, axes_between(0, x.rank())) : index;
}

Val norm_of(Val x, double order, const Over& over) {
  if (order == 2) return over("ReduceL2", x);
  if (order == 1) return over("ReduceL1", x);
  if (order == 0) return over("ReduceSum", (x != 0).to(x.dtype()));
  const Val sizes = op("Abs", {x});
  if (std::isinf(order)) return extreme_of(order > 0, sizes, over);
  return op("Pow", {over("ReduceSum", op("Pow", {sizes, Val(order).to(x.dtype())})), Val(1 / order).to(x.dtype())});
}

Results vector_norm(const Call& call) {
  const Val x = operand(call, Promotion::floating);
  return norm_of(widened(x), call["ord"].real(), over(call)).to(x.dtype());
}

/// Undoes a broadcast.
Results sum_to_size(const Call& call) {
  const Vals sizes = call["size"].elements();
  const Val given = operand(call, Promotion::summing);
  Val x = reduce("ReduceSum", given, axes_between(0, given.rank() - std::ssize(sizes)));
  for (std::int64_t axis = 0; const Val size : sizes) {
    const Val was_broadcast = size == 1 && size != x.size(axis);
    x = if_else(was_broadcast, [&] { return Vals{reduce("ReduceSum", x, {axis}, true)}; }, [&] { return Vals{x}; })[0];
    ++axis;
  }
  return x.assume_shape(sizes);
}

const BuiltInRules rules{Phase::lower,
                         {{"aten::sum", sum},
                          {"aten::prod", prod},
                          {"aten::logsumexp", logsumexp},
                          {"aten::mean", mean},
                          {"aten::var", spread},
                          {"aten::std", spread},
                          {"aten::var_mean", spread},
                          {"aten::std_mean", spread},
                          {"aten::any", quantify},
                          {"aten::all", quantify},
                          {"aten::amax", extreme},
                          {"aten::amin", extreme},
                          {"aten::argmax", extreme_index},
                          {"aten::argmin", extreme_index},
                          {"aten::linalg_vector_norm", vector_norm},
                          {"aten::sum_to_size", sum_to_size}}};

}  // namespace
}  // namespace suture

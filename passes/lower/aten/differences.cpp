// Finite differences, and the trapezoid rule.
#include "passes/lower/aten/sizes.hpp"
#include "rewrite/builder/promotion.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

Val difference(Val x, std::int64_t axis) {
  const Val later = slice(x, axis, 1, {});
  const Val earlier = slice(x, axis, {}, -1);
  return x.dtype() == DType::boolean ? op("Xor", {later, earlier}) : later - earlier;
}

Results diff(const Call& call) {
  const std::int64_t axis = call["self"].axis(call["dim"].integer());
  if (call["n"].is(0)) return call["self"];
  Vals pieces{call["prepend"], call["self"], call["append"]};
  std::erase_if(pieces, [](Val piece) { return piece.is_none(); });
  Val x = op("aten::cat", {pieces, axis});
  for (std::int64_t order = call["n"].integer(); order > 0 && !x.size(axis).is(0); --order) x = difference(x, axis);
  return x;
}

/// `gaps` is the distance between neighbours: one for all, or one for each pair, laid along the axis.
Val gradient_along(Val values, std::int64_t axis, Val gaps, bool has_second_order_edges) {
  const Val slopes = difference(values, axis) / gaps;
  const auto part = [&](Val x, Val start, Val stop) { return x.rank() == 0 ? x : slice(x, axis, start, stop); };
  Val first = part(slopes, {}, 1);
  Val last = part(slopes, -1, {});
  const Val before = part(gaps, {}, -1);
  // Half the second derivative of the parabola through each three neighbours.
  const Val bends = difference(slopes, axis) / (before + part(gaps, 1, {}));
  if (has_second_order_edges) {
    first = first - part(bends, {}, 1) * part(gaps, {}, 1);
    last = last + part(bends, -1, {}) * part(gaps, -1, {});
  }
  // With even gaps, an element does not affect its own slope, even if it is NaN.
  const Val inner = gaps.rank() == 0 ? (part(values, 2, {}) - part(values, {}, -2)) / (gaps * 2)
                                     : part(slopes, {}, -1) + bends * before;
  return concat({first, inner, last}, axis).assume_shape(values.sizes());
}

Results gradient(const Call& call) {
  const Val x = call["self"];
  const Ints axes = call["dim"].is_none() ? axes_between(0, x.rank()) : call["dim"].integers();
  const Vals spacings =
      call["spacing"].is_list() ? call["spacing"].elements() : Vals(axes.size(), call["spacing"].value_or(1));
  if (spacings.size() != axes.size()) decline("its spacings and axes differ in number");
  Vals gradients;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const std::int64_t axis = x.axis(axes[i]);
    const DType dtype = result_type({x, spacings[i]}, Promotion::floating);
    const Val spacing = spacings[i].to(compute_dtype(dtype));
    const Val gaps = spacing.rank() == 0 ? spacing : laid_along(difference(spacing, 0), axis, x.rank());
    gradients.push_back(gradient_along(x.to(spacing.dtype()), axis, gaps, call["edge_order"].is(2)).to(dtype));
  }
  return list(gradients);
}

/// `trapezoid` and `cumulative_trapezoid`.
Results trapezoid(const Call& call) {
  const Val given = call["x"].value_or(call["dx"]);
  const DType dtype = result_type({call["y"], given}, Promotion::floating);
  const Val y = call["y"].to(compute_dtype(dtype));
  const std::int64_t axis = y.axis(call["dim"].integer());
  Val gaps = given.to(y.dtype());
  if (!call["x"].is_none()) {
    gaps = difference(gaps.rank() == 1 ? laid_along(gaps, axis, y.rank()) : with_rank(gaps, y.rank()), axis);
  }
  const Val areas = (slice(y, axis, {}, -1) + slice(y, axis, 1, {})) * gaps / 2;
  return (call.is("aten::cumulative_trapezoid") ? op("CumSum", {areas, axis}) : reduce("ReduceSum", areas, {axis}))
      .to(dtype);
}

const BuiltInRules rules{Phase::lower,
                         {{"aten::diff", diff},
                          {"aten::gradient", gradient},
                          {"aten::trapezoid", trapezoid},
                          {"aten::trapz", trapezoid},
                          {"aten::cumulative_trapezoid", trapezoid}}};

}  // namespace
}  // namespace suture

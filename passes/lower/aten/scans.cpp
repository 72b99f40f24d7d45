// Running sums, products and extremes along an axis.
#include "passes/lower/aten/sizes.hpp"
#include "rewrite/builder/promotion.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

/// Combines the results of two adjacent runs.
using Merge = std::function<Vals(const Vals& earlier, const Vals& later)>;

/// Scans tensors of one shape in a logarithmic number of steps: each doubles the run that an element has taken in.
Vals scan_by_doubling(const Vals& tensors, std::int64_t axis, const Merge& merge) {
  const Vals sizes = tensors[0].sizes();
  const Val positions = arange(sizes[axis]);
  const auto step = [&](Val, const Vals& carried) {
    const Val reach = carried.back();
    const Vals later = sublist(carried, 0, -1);
    const Val sources = maximum(positions - reach, 0);
    Vals earlier;
    for (const Val x : later) earlier.push_back(gather(x, axis, sources));
    const Val has_earlier = laid_along(positions >= reach, axis, std::ssize(sizes));
    Vals next = merge(earlier, later);
    for (std::size_t i = 0; i < next.size(); ++i) next[i] = where(has_earlier, next[i], later[i]).assume_shape(sizes);
    return joined({next, {reach * 2}});
  };
  const auto is_short = [&](const Vals& carried) { return carried.back() < sizes[axis]; };
  Vals scanned = sublist(loop_while({}, joined({tensors, {Val(1).as_tensor()}}), is_short, step), 0, -1);
  for (const Val x : scanned) x.assume_shape(sizes);
  return scanned;
}

Val running_sum(Val x, std::int64_t axis) { return op("CumSum", {x, axis}); }

/// Multiplies in order. Grouping the factors otherwise could overflow where PyTorch does not, and then meet a zero.
Val running_product(Val x, std::int64_t axis) {
  const Val rows = move_axis(x, axis, 0);
  const Val ones = full(sublist(rows.sizes(), 1), 1, x.dtype());
  const Vals results = loop(rows.size(0), {ones}, [&](Val i, const Vals& carried) {
    const Val next = (carried[0] * gather(rows, 0, i)).assume_shape(ones.sizes());
    return Vals{next, next};
  });
  // A loop of no iterations does not know the shape of what it would have stacked.
  Val products = results[1];
  if (rows.dim(0).lower_bound() == 0) products = op("Reshape", {products, rows.sizes()}, {{"allowzero", 1}});
  return move_axis(products, 0, axis);
}

template <Val (*Scan)(Val, std::int64_t)>
Results accumulate(const Call& call) {
  const DType dtype = call["dtype"].as_dtype_or(result_type({call["self"]}, Promotion::summing));
  const Val x = call["self"].to(dtype);
  if (x.rank() == 0) return x;
  const DType wide = dtype == DType::boolean ? DType::int64 : compute_dtype(dtype);
  return Scan(x.to(wide), x.axis(call["dim"].integer())).to(dtype);
}

/// `cummax` and `cummin`. Of equal elements the last wins, and a NaN beats every number.
Results running_extreme(const Call& call) {
  const Val x = call["self"];
  if (x.rank() == 0) return {x, Val(0).as_tensor()};
  const std::int64_t axis = x.axis(call["dim"].integer());
  const Val positions = broadcast_to(laid_along(arange(x.size(axis)), axis, x.rank()), x.sizes());
  const Val values = x.dtype() == DType::boolean ? x.to(DType::int32) : x;
  const Vals best = scan_by_doubling({values, positions}, axis, [&](const Vals& earlier, const Vals& later) {
    Val later_wins = call.is("aten::cummax") ? later[0] >= earlier[0] : later[0] <= earlier[0];
    if (is_floating(x.dtype())) later_wins = later_wins || op("IsNaN", {later[0]});
    return Vals{where(later_wins, later[0], earlier[0]), where(later_wins, later[1], earlier[1])};
  });
  return {best[0].to(x.dtype()), best[1]};
}

Results logcumsumexp(const Call& call) {
  const Val x = call["self"];
  if (x.rank() == 0) return x;
  const auto add = [](const Vals& earlier, const Vals& later) {
    return Vals{op("aten::logaddexp", {earlier[0], later[0]})};
  };
  return scan_by_doubling({widened(x)}, x.axis(call["dim"].integer()), add)[0].to(x.dtype());
}

const BuiltInRules rules{Phase::lower,
                         {{"aten::cumsum", accumulate<running_sum>},
                          {"aten::cumprod", accumulate<running_product>},
                          {"aten::cummax", running_extreme},
                          {"aten::cummin", running_extreme},
                          {"aten::logcumsumexp", logcumsumexp},
                          {"aten::_logcumsumexp", logcumsumexp}}};

}  // namespace
}  // namespace suture

// Counting elements into bins. Elements outside every bin go into an extra one at the end, which is dropped.
#include "passes/lower/aten/scatter.hpp"
#include "passes/lower/aten/sizes.hpp"
#include "rewrite/builder/promotion.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

/// The sum of the weights in each of `count` bins. Without weights, how many elements each has.
Val tally(Val bins, Val count, Val weights, DType dtype) {
  // Counting in floats would stall at 2^24.
  const Val amounts = weights.is_none() ? full(bins.sizes(), 1, DType::int64) : flatten(weights).to(dtype);
  return scatter_combined(full({count}, 0, amounts.dtype()), 0, bins, amounts, Combine::sum).to(dtype);
}

Val tally_inside(Val bins, Val is_inside, Val count, Val weights, DType dtype) {
  return slice(tally(where(is_inside, bins, count), count + 1, weights, dtype), 0, {}, -1);
}

Results bincount(const Call& call) {
  const Val bins = call["self"].to(DType::int64);
  const Val weights = call["weights"];
  const Val last = reduce("ReduceMax", concat({bins, list({call["minlength"] - 1}).as_tensor()}, 0), {0});
  DType dtype = DType::int64;
  if (!weights.is_none()) dtype = weights.dtype() == DType::float32 ? DType::float32 : DType::float64;
  return tally(bins, last.as_number() + 1, weights, dtype);
}

struct Interval {
  Val low;
  Val high;

  /// Itself, unless it is a single point.
  Interval widened_by(double margin) const {
    const Val is_point = low == high;
    return {where(is_point, low - margin, low), where(is_point, high + margin, high)};
  }
  Val holds(Val x) const { return x >= low && x <= high; }
};

/// From the least to the greatest element, or from 0 to 1 if there are none.
Interval span_of(Val x) {
  const auto extreme = [&](const char* reduction, int otherwise) {
    return where((x.size(0) > 0).as_tensor(), reduce(reduction, x, {0}), otherwise);
  };
  return {extreme("ReduceMin", 0), extreme("ReduceMax", 1)};
}

/// Unlike `histogram`, it finds a bin by division, which may round an element on an edge into the bin below.
Results histc(const Call& call) {
  const DType dtype = call["self"].dtype();
  const Val x = flatten(call["self"]).to(result_type({call["self"]}, Promotion::floating));
  const Val count = call["bins"];
  const bool is_given = call["min"].real() != call["max"].real();
  const Interval range =
      is_given ? Interval{call["min"].to(x.dtype()), call["max"].to(x.dtype())} : span_of(x).widened_by(1);
  const Val places = (x - range.low) * count / (range.high - range.low);
  return tally_inside(minimum(places.to(DType::int64), count - 1), range.holds(x), count, {}, dtype);
}

/// The edges along one axis, from what `bins` says of it: the edges themselves, or how many bins there are.
Val bin_edges(Val x, Val bins, const Vals& range) {
  if (bins.is_tensor() && bins.rank() > 0) return bins;
  const Interval given = range.size() == 2 ? Interval{range[0].to(x.dtype()), range[1].to(x.dtype())} : span_of(x);
  const Interval span = given.widened_by(0.5);
  return op("aten::linspace", {span.low, span.high, bins.as_number() + 1}, {{"dtype", x.dtype()}});
}

/// `columns` holds each coordinate of the points, and `edges` the edges along it.
Val histogram_of(const Call& call, const Vals& columns, const Vals& edges) {
  Val bins = 0;
  Val is_inside;
  Vals counts;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    counts.push_back(edges[i].size(0) - 1);
    // The last bin holds its upper edge too.
    const Val above = op("aten::searchsorted", {edges[i], columns[i]}, {{"right", true}});
    bins = bins * counts[i] + (minimum(above, counts[i]) - 1);
    const Val holds = Interval{gather(edges[i], 0, 0), gather(edges[i], 0, -1)}.holds(columns[i]);
    is_inside = is_inside.is_none() ? holds : is_inside && holds;
  }
  Val totals = reshape(tally_inside(bins, is_inside, product(counts), call["weight"], call["self"].dtype()), counts);
  if (!call["density"].boolean()) return totals;
  totals = totals / reduce("ReduceSum", totals, axes_between(0, totals.rank()));
  for (int axis = 0; axis < totals.rank(); ++axis) {
    totals = totals / laid_along(op("aten::diff", {edges[axis]}), axis, totals.rank());
  }
  return totals;
}

Results histogram(const Call& call) {
  const Val x = flatten(call["self"]);
  const Val edges = bin_edges(x, call["bins"], call["range"].elements());
  return {histogram_of(call, {x}, {edges}), edges};
}

Results histogramdd(const Call& call) {
  const Val points = call["self"];
  const Vals bins = call["bins"].is_number() ? Vals(points.fixed_dim(-1), call["bins"]) : call["bins"].elements();
  if (bins.empty()) decline("its points have no coordinates");
  Vals columns;
  Vals edges;
  for (std::int64_t i = 0; i < std::ssize(bins); ++i) {
    columns.push_back(flatten(gather(points, -1, i)));
    edges.push_back(bin_edges(columns[i], bins[i], sublist(call["range"].elements(), 2 * i, 2 * i + 2)));
  }
  const Val totals = histogram_of(call, columns, edges);
  if (call.is("aten::histogramdd")) return {totals, list(edges)};
  return call.is("aten::_histogramdd_bin_edges") ? list(edges) : totals;
}

const BuiltInRules rules{Phase::lower,
                         {{"aten::bincount", bincount},
                          {"aten::histc", histc},
                          {"aten::histogram", histogram},
                          {"aten::histogramdd", histogramdd},
                          {"aten::_histogramdd_bin_edges", histogramdd},
                          {"aten::_histogramdd_from_bin_cts", histogramdd},
                          {"aten::_histogramdd_from_bin_tensors", histogramdd}}};

}  // namespace
}  // namespace suture

// Other forms for the integer operators that a target may miscompute.

#include "rewrite/builder/promotion.hpp"
#include "rewrite/builder/shaping.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

/// Max, Min and Clip by comparisons, which also serves opsets whose Max takes no integers.
Results integer_extremum(const Call& call) {
  if (!is_integer(call[0].dtype())) return Results::no_match();
  Val best = call[0];
  for (std::size_t index = 1; index < call.arguments.size(); ++index) {
    const Val other = call[index];
    const bool is_lower_bound = call.is("Max") || (call.is("Clip") && index == 1);
    if (!other.is_none()) best = where(is_lower_bound ? other > best : other < best, other, best);
  }
  return best;
}

/// ReduceMax and ReduceMin by way of ArgMax and ArgMin.
Results int64_reduction(const Call& call) {
  Val x = call["data"];
  if (x.dtype() != DType::int64 || !(call["axes"].is_none() || call["axes"].is_constant())) return Results::no_match();
  Ints axes = call["axes"].integers();
  if (axes.empty() && !call["noop_with_empty_axes"].is(1)) axes = axes_between(0, x.rank());
  const bool is_max = call.is("ReduceMax");
  for (std::int64_t& axis : axes) {
    axis = x.axis(axis);
    if (x.dim(axis).lower_bound() == 0) {
      Vals one = x.sizes();
      one[axis] = 1;
      x = concat({x, expand(is_max ? lowest(DType::int64) : highest(DType::int64), one)}, axis);
    }
    x = op("GatherElements", {x, op(is_max ? "ArgMax" : "ArgMin", {x}, {{"axis", axis}})}, {{"axis", axis}});
  }
  return call["keepdims"].is(0) ? squeeze(x, axes) : x;
}

const BuiltInRules rules{Phase::legalize,
                         {{"Max", integer_extremum},
                          {"Min", integer_extremum},
                          {"Clip", integer_extremum},
                          {"ReduceMax", int64_reduction},
                          {"ReduceMin", int64_reduction}}};

}  // namespace

}  // namespace suture

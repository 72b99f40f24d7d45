// Kernels of ONNX Runtime that run but can give wrong numbers, and the rules that avoid them.

#include <algorithm>
#include <set>
#include <utility>

#include "ir/dim/relations.hpp"
#include "ir/ops/traits.hpp"
#include "passes/legalize/kernels.hpp"
#include "rewrite/builder/promotion.hpp"
#include "rewrite/builder/shaping.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

using Names = std::set<std::string_view>;

/// Whether an integer tensor holds sizes or positions, or else numbers that are known to fit 32 bits.
bool is_small(const Value* value, int depth = 12) {
  if (value == nullptr) return true;
  const Type& type = value->type;
  if (type.dtype == DType::boolean || type.dtype == DType::int32) return true;
  if (is_integer(type.dtype) && bit_width(type.dtype) < 32) return true;
  const auto fits = [](const Dim& number) {
    return number.is_constant() ? std::in_range<std::int32_t>(*number.constant()) : follows_from_sizes(number);
  };
  if (type.contents && std::ranges::all_of(*type.contents, fits)) return true;
  const Node* node = value->producer();
  if (node == nullptr || depth == 0) return false;
  if (has_trait(*node, trait::finds_positions | trait::reads_shape) || (node->is("TopK") && value->index() == 1))
    return true;
  const bool never_grows = node->is("Abs") || node->is("Neg") || node->is("Div") || node->is("Cast");
  if (never_grows || has_trait(*node, trait::moves_data | trait::picks_from_first))
    return is_small(node->input(0), depth - 1);
  return (has_trait(*node, trait::picks_from_any) || node->is("Add") || node->is("Sub") || node->is("Range")) &&
         std::ranges::all_of(node->inputs(), [&](const Value* input) { return is_small(input, depth / 2); });
}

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

const BuiltInRules rules{Phase::retarget,
                         {{"Max", integer_extremum},
                          {"Min", integer_extremum},
                          {"Clip", integer_extremum},
                          {"ReduceMax", int64_reduction},
                          {"ReduceMin", int64_reduction}}};

}  // namespace

bool has_defective_kernel(const Node& node) {
  // Their vector code compares the lower halves of int64 numbers as if those were signed.
  static const Names comparing{"Clip", "Max", "Min", "ReduceMax", "ReduceMin", "Sign"};
  if (node.input(0) == nullptr) return false;
  const DType dtype = node.input(0)->type.dtype;
  // Threads race on repeated indices.
  if (node.is("ScatterND")) return node.attribute_or<std::string>("reduction", "none") != "none";
  // An absent bound is taken to be the largest finite number, so infinities are lost.
  if (is_floating(dtype)) {
    return node.is("Clip") && node.signature().since_version >= 11 && (!node.input(1) || !node.input(2));
  }
  // It computes in float64.
  const bool is_fmod = node.is("Mod") && node.attribute_or<std::int64_t>("fmod", 0) != 0;
  if (dtype != DType::int64 || (!is_fmod && !comparing.contains(node.signature().name))) return false;
  return !std::ranges::all_of(node.inputs(), [](const Value* input) { return is_small(input); });
}

}  // namespace suture

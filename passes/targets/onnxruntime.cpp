// The defects of ONNX Runtime's kernels. The kernels themselves are listed in onnxruntime.txt.

#include "passes/targets/onnxruntime.hpp"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "ir/dim/relations.hpp"
#include "ir/ops/traits.hpp"

namespace suture {

extern const std::string_view kernel_table;

namespace {

using Names = std::set<std::string_view>;

/// The greatest magnitude in a constant. Infinite if it holds a NaN, or is no constant.
double magnitude_of(const Value* value) {
  const Tensor* tensor = value != nullptr ? value->constant() : nullptr;
  if (tensor == nullptr || !tensor->has_numbers()) return INFINITY;
  double greatest = 0;
  for (const double each : tensor->reals()) greatest = std::isnan(each) ? INFINITY : std::max(greatest, std::abs(each));
  return greatest;
}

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
  if (value->constant() != nullptr) return magnitude_of(value) <= INT32_MAX;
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

/// The scatter kernels are registered for every dtype, and refuse some reductions only when they run.
bool fails_when_run(const Node& node, const Bindings& bindings) {
  if (bindings.empty() || (!node.is("ScatterElements") && !node.is("ScatterND"))) return false;
  const auto reduction = node.attribute_or<std::string>("reduction", "none");
  const DType dtype = bindings.front().dtype;
  return is_half(dtype) ? reduction != "none" : dtype == DType::boolean && (reduction == "max" || reduction == "min");
}

bool miscomputes_floats(const Node& node) {
  // These skip a NaN, or lose an infinity.
  static const Names finite_only{"ArgMax",  "ArgMin",          "Erf",       "GlobalMaxPool", "Hardmax",
                                 "MaxPool", "ReduceLogSumExp", "ReduceMax", "ReduceMin"};
  static const Names coarse_in_float64{"AffineGrid", "Shrink", "Sigmoid"};
  const std::string& name = node.signature().name;
  if (node.input(0)->type.dtype == DType::float64 && coarse_in_float64.contains(name)) return true;
  // It applies the cap after the mask, which then hides nothing.
  if (node.is("Attention")) return node.attribute_or("softcap", 0.0) > 0;
  // An absent bound is taken to be the largest finite number.
  const bool lacks_bound =
      node.is("Clip") && node.signature().since_version >= 11 && (!node.input(1) || !node.input(2));
  return (lacks_bound || finite_only.contains(name)) && std::isinf(magnitude_of(node.input(0)));
}

bool miscomputes_integers(const Node& node) {
  // Their vector code compares the lower halves of int64 numbers as if those were signed.
  static const Names comparing{"Clip", "Max", "Min", "ReduceMax", "ReduceMin", "Sign"};
  const DType dtype = node.input(0)->type.dtype;
  // Shrink computes in float32, and Pow and fmod in float64.
  if (node.is("Shrink")) return bit_width(dtype) >= 32;
  if (bit_width(dtype) != 64) return false;
  if (node.is("Pow")) return std::pow(magnitude_of(node.input(0)), magnitude_of(node.input(1))) > 0x1p53;
  const bool is_fmod = node.is("Mod") && node.attribute_or<std::int64_t>("fmod", 0) != 0;
  if (!is_fmod && (dtype != DType::int64 || !comparing.contains(node.signature().name))) return false;
  return !std::ranges::all_of(node.inputs(), [](const Value* input) { return is_small(input); });
}

bool miscomputes(const Node& node) {
  if (node.input(0) == nullptr) return false;
  // Threads race on repeated indices.
  if (node.is("ScatterND")) return node.attribute_or<std::string>("reduction", "none") != "none";
  const DType dtype = node.input(0)->type.dtype;
  return is_floating(dtype) ? miscomputes_floats(node) : is_integer(dtype) && miscomputes_integers(node);
}

}  // namespace

const Target& onnxruntime_target() {
  static const Target target("ONNX Runtime", kernel_table, {fails_when_run, miscomputes});
  return target;
}

}  // namespace suture

// The defects of ONNX Runtime's kernels. The kernels themselves are listed in onnxruntime.txt.

#include "passes/targets/onnxruntime.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "ir/dim/relations.hpp"
#include "ir/ops/traits.hpp"

namespace suture {

extern const std::string_view kernel_table;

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

/// The scatter kernels are registered for every dtype, and refuse some reductions only when they run.
bool fails_when_run(const Node& node, const Bindings& bindings) {
  if (bindings.empty() || (!node.is("ScatterElements") && !node.is("ScatterND"))) return false;
  const auto reduction = node.attribute_or<std::string>("reduction", "none");
  const DType dtype = bindings.front().dtype;
  return is_half(dtype) ? reduction != "none" : dtype == DType::boolean && (reduction == "max" || reduction == "min");
}

bool miscomputes(const Node& node) {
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

}  // namespace

const Target& onnxruntime_target() {
  static const Target target("ONNX Runtime", kernel_table, {fails_when_run, miscomputes});
  return target;
}

}  // namespace suture

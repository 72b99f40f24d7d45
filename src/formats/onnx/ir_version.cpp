#include "formats/onnx/ir_version.hpp"

#include <algorithm>
#include <array>

namespace suture {
namespace {

void require(IrNeed& need, std::int64_t version, std::string_view feature) {
  if (version > need.version) need = {version, std::string(feature)};
}

void require_dtype(IrNeed& need, DType dtype) {
  // Each version added its dtypes at the end of the list.
  constexpr auto additions = std::to_array<std::pair<DType, int>>({{DType::bfloat16, 4},
                                                                   {DType::float8e4m3fn, 9},
                                                                   {DType::uint4, 10},
                                                                   {DType::float4e2m1, 11},
                                                                   {DType::float8e8m0, 12},
                                                                   {DType::uint2, 13}});
  if (dtype < DType::bfloat16) return;
  for (const auto& [first, version] : additions) {
    if (dtype >= first) require(need, version, format_as(dtype));
  }
}

void require_type(IrNeed& need, const Type& type) {
  require_dtype(need, type.dtype);
  if (type.kind == Type::Kind::optional) require(need, 8, "optional values");
  if (type.kind == Type::Kind::sparse_tensor) require(need, 8, "sparse values");
  if (type.element) require_type(need, *type.element);
}

void require_graph(IrNeed& need, const Graph& graph) {
  if (graph.parent() != nullptr && !graph.initializers().empty()) {
    require(need, ir_version_with_constants, "initializers in a subgraph");
  }
  for (const Value* input : graph.inputs()) require_type(need, input->type);
  for (const Value* weight : graph.initializers()) require_dtype(need, weight->initializer()->dtype());
  for (const Node& node : graph) {
    const Signature& signature = node.signature();
    if (!signature.overload.empty() || signature.family == Signature::Family::torch) require(need, 10, "overloads");
    for (const Value* output : node.outputs()) require_type(need, output->type);
    for (const Subgraph& inner : node.subgraphs()) require_graph(need, *inner.graph);
  }
}

}  // namespace

IrNeed lowest_ir_version(const Model& model) {
  IrNeed need;
  require_graph(need, *model.graph);
  for (const Function& function : model.functions) {
    require(need, 8, "local functions");
    if (!function.default_attributes.empty()) require(need, 9, "default attributes of functions");
    require_graph(need, *function.body);
  }
  return need;
}

std::int64_t ir_version_of_opset(int opset) {
  // The first opset of each version from 4 on.
  constexpr std::array first_opsets{9, 10, 11, 12, 15, 19, 21, 23, 24, 25};
  static_assert(3 + std::ssize(first_opsets) == newest_ir_version);
  return 3 + (std::ranges::upper_bound(first_opsets, opset) - first_opsets.begin());
}

}  // namespace suture

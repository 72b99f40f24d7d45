#include "passes/repair/dtypes.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "analysis/shapes/infer.hpp"
#include "diagnostics/example_recorder.hpp"
#include "rewrite/builder/promotion.hpp"

namespace suture {
namespace {

DType dtype_of(const Value* value) {
  return value != nullptr && value->type.is_tensor() ? value->type.dtype : DType::undefined;
}

bool is_plain(DType dtype) { return dtype != DType::undefined && Tensor::deferred(dtype, {}, {}).has_numbers(); }

/// The float dtype that most of the weights, inputs and outputs have; the wider of two that tie.
DType prevailing_float(const Graph& graph) {
  std::map<DType, std::size_t> counts;
  for (const Value* input : graph.inputs()) ++counts[input->type.dtype];
  for (const Value* weight : graph.initializers()) ++counts[weight->type.dtype];
  for (std::size_t index = 0; index < graph.outputs().size(); ++index)
    ++counts[graph.output_slot(index).declared.dtype];
  return std::ranges::max({DType::float64, DType::float32, DType::float16, DType::bfloat16}, {},
                          [&](DType dtype) { return counts[dtype]; });
}

/// Whether it is a constant that only rounds in `dtype`: no element overflows, or loses digits by being too small.
bool survives_as(const Value& value, DType dtype) {
  const double rounding = dtype == DType::bfloat16 ? 0x1p-8 : dtype == DType::float16 ? 0x1p-11 : 0x1p-24;
  const Tensor* tensor = value.constant();
  return tensor != nullptr && std::ranges::equal(tensor->reals(), tensor->cast(dtype).reals(), [&](double a, double b) {
           return !std::isfinite(a) || std::abs(a - b) <= rounding * std::abs(a);
         });
}

/// What to cast the input to, if it only controls the node and has a dtype of the right kind but not admitted.
std::optional<DType> admitted_instead(const Node& node, std::size_t index) {
  const Parameter* parameter = node.signature().input_at(index);
  const DType given = dtype_of(node.input(index));
  if (parameter == nullptr || parameter->dtypes.empty() || parameter->dtypes.size() > 2) return std::nullopt;
  if (std::ranges::count(parameter->dtypes, given) > 0 || !is_plain(given)) return std::nullopt;
  const DType wanted = parameter->dtypes.back();
  if (parameter->dtypes.front() == DType::boolean) return wanted;
  const bool is_result_alike =
      !parameter->type_variable.empty() &&
      std::ranges::count(node.signature().outputs, parameter->type_variable, &Parameter::type_variable) > 0;
  const bool is_same_kind = (is_integer(given) && (wanted == DType::int64 || wanted == DType::int32)) ||
                            (is_floating(given) && wanted == DType::float32);
  return is_same_kind && !is_result_alike ? std::optional(wanted) : std::nullopt;
}

}  // namespace

bool has_operand_of_wrong_dtype(const Node& node) {
  for (std::size_t index = 0; index < node.inputs().size(); ++index) {
    if (admitted_instead(node, index)) return true;
  }
  return false;
}

DtypeRepair::DtypeRepair(const Model& model, FaultLog& log)
    : log_(&log), opset_(model.opset()), prevailing_float_(prevailing_float(*model.graph)) {}

void DtypeRepair::cast_input(Node& user, std::size_t index, DType dtype) const {
  constexpr int opset_of_numeric_cast = 6;
  Value& value = *user.input(index);
  if (value.type.dtype == dtype) return;
  if (value.producer() == nullptr && value.constant() != nullptr && value.uses().size() == 1 &&
      value.constant()->element_count() <= max_contents) {
    return value.set_initializer(value.constant()->cast(dtype));
  }
  Node& cast =
      user.graph().insert_before(user, *onnx_signature("Cast", std::max(opset_, opset_of_numeric_cast)), {&value});
  cast.set_attribute("to", static_cast<std::int64_t>(dtype));
  infer_node(cast);
  user.set_input(index, &cast.output());
}

void DtypeRepair::unify(Node& node, const std::vector<std::size_t>& indices) {
  std::set<DType> dtypes;
  for (const std::size_t index : indices) dtypes.insert(dtype_of(node.input(index)));
  if (dtypes.size() < 2 || !std::ranges::all_of(dtypes, is_plain)) return;
  DType common = *dtypes.begin();
  for (const DType dtype : dtypes) common = promote_types(common, dtype);
  const auto can_be_prevailing = [&](std::size_t index) {
    return dtype_of(node.input(index)) == prevailing_float_ || survives_as(*node.input(index), prevailing_float_);
  };
  if (dtypes.contains(prevailing_float_) && common != prevailing_float_ &&
      std::ranges::all_of(indices, can_be_prevailing)) {
    common = prevailing_float_;
  }
  const RecordedExample example(log_->examples(), fault::mixed_dtypes.name, node);
  log_->repair(fault::mixed_dtypes, place_of(node), fmt::format("{}", fmt::join(dtypes, " meets ")));
  log_->report().note(fmt::format("Computing in {} where {}.", common, fmt::join(dtypes, " meets ")));
  for (const std::size_t index : indices) cast_input(node, index, common);
  const Signature& signature = node.signature();
  if (!node.outputs().empty() &&
      signature.outputs.front().type_variable == signature.input_at(indices.front())->type_variable) {
    node.output().type.dtype = common;
  }
  has_unified_ = true;
}

void DtypeRepair::repair_inputs(Node& node) {
  std::map<std::string_view, std::vector<std::size_t>> by_variable;
  for (std::size_t index = 0; index < node.inputs().size(); ++index) {
    const Parameter* parameter = node.signature().input_at(index);
    if (parameter == nullptr || dtype_of(node.input(index)) == DType::undefined) continue;
    if (const auto wanted = admitted_instead(node, index)) {
      const RecordedExample example(log_->examples(), fault::operand_dtype.name, node);
      log_->repair(fault::operand_dtype, place_of(node),
                   fmt::format("its input {} is {}, not {}", parameter->name, dtype_of(node.input(index)), *wanted));
      cast_input(node, index, *wanted);
    }
    if (!parameter->type_variable.empty()) by_variable[parameter->type_variable].push_back(index);
  }
  for (const auto& [variable, indices] : by_variable) unify(node, indices);
}

void DtypeRepair::repair_subgraph_outputs(Node& node) {
  const auto agree = [&](Graph& graph, std::size_t index, DType wanted) {
    const DType given = dtype_of(graph.exit().input(index));
    if (given == wanted || !is_plain(given) || !is_plain(wanted)) return;
    log_->repair(fault::mixed_dtypes, place_of(graph), fmt::format("output {} is {}, not {}", index, given, wanted));
    cast_input(graph.exit(), index, wanted);
    graph.output_slot(index).declared.dtype = wanted;
    has_unified_ = true;
  };
  Graph* then_branch = node.subgraph("then_branch");
  Graph* else_branch = node.subgraph("else_branch");
  for (std::size_t index = 0; then_branch && else_branch && index < node.outputs().size(); ++index) {
    const DType first = dtype_of(then_branch->exit().input(index));
    const DType second = dtype_of(else_branch->exit().input(index));
    if (!is_plain(first) || !is_plain(second)) continue;
    for (Graph* branch : {then_branch, else_branch}) agree(*branch, index, promote_types(first, second));
  }
  Graph* body = node.is("Loop") ? node.subgraph("body") : nullptr;
  for (std::size_t index = 1; body != nullptr && index < body->inputs().size(); ++index) {
    const DType carried = dtype_of(body->inputs()[index]);
    // Integers in and floats out would be cut off at each turn.
    if (is_floating(carried) == is_floating(dtype_of(body->exit().input(index - 1)))) agree(*body, index - 1, carried);
  }
}

void DtypeRepair::restore_outputs(Graph& graph) {
  for (std::size_t index = 0; has_unified_ && index < graph.outputs().size(); ++index) {
    const DType declared = graph.output_slot(index).declared.dtype;
    const DType actual = dtype_of(graph.outputs()[index]);
    const bool is_same_kind =
        (is_floating(declared) && is_floating(actual)) || (is_integer(declared) && is_integer(actual));
    if (is_same_kind && is_plain(declared) && is_plain(actual)) cast_input(graph.exit(), index, declared);
  }
}

}  // namespace suture

#include "formats/placeholders/wrapped_numbers.hpp"

#include <algorithm>
#include <array>
#include <unordered_set>

#include "ir/placeholder.hpp"

namespace suture {
namespace {

/// Whether PyTorch lets a number stand for either of the operator's two tensors.
bool wraps_numbers(const Signature& signature) {
  constexpr auto operators = std::to_array<std::string_view>(
      {"add", "sub", "subtract", "rsub", "mul", "multiply", "div", "divide", "true_divide", "floor_divide"});
  std::string_view name = signature.op_type;
  if (name.ends_with('_')) name.remove_suffix(1);
  return signature.domain == "aten" && std::ranges::find(operators, name) != operators.end();
}

/// Whether the overload is unknown, and some take a tensor at `index` while others take a number.
bool takes_either(const Signature& signature, std::size_t index) {
  const auto some_take = [&](Parameter::Kind kind) {
    return std::ranges::any_of(torch_overloads(signature.name), [&](const Signature* overload) {
      const Parameter* parameter = overload->input_at(index);
      return parameter != nullptr && parameter->kind == kind && !parameter->is_list;
    });
  };
  return signature.family == Signature::Family::open && some_take(Parameter::Kind::number) &&
         some_take(Parameter::Kind::tensor);
}

bool looks_like_number(const Value* value) {
  const Tensor* tensor = value != nullptr ? value->constant() : nullptr;
  if (tensor == nullptr || !tensor->shape().empty() || (!value->producer() && !value->name.empty())) return false;
  constexpr std::array dtypes{DType::float64, DType::int64, DType::boolean, DType::complex128};
  return std::ranges::find(dtypes, tensor->dtype()) != dtypes.end();
}

bool is_number(const Value* value) {
  return value != nullptr && value->producer() != nullptr && value->producer()->is("prim::Constant") &&
         value->producer()->attribute("value") != nullptr;
}

}  // namespace

void restore_wrapped_numbers(Graph& graph) {
  std::unordered_set<const Value*> written;
  walk(graph, [&](const Node& node) {
    if (node.subgraphs().empty() && has_effect(node)) written.insert(node.input(0));
  });
  walk(graph, [&](Node& node) {
    if (!is_torch_domain(node.signature().domain)) return;
    for (std::size_t index = node.inputs().size(); index-- > 0;) {
      const Value* operand = node.input(index);
      if (!looks_like_number(operand) || written.contains(operand)) continue;
      // With no tensor left among its operands, the result would be a number too.
      if (index == 0 && (node.inputs().size() == 1 || is_number(node.input(1)))) continue;
      if ((index < 2 && wraps_numbers(node.signature())) || takes_either(node.signature(), index)) {
        node.set_input(index, &PlaceholderWriter(node).numbers(*operand->constant()));
      }
    }
  });
}

}  // namespace suture

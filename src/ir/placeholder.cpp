#include "ir/placeholder.hpp"

#include <algorithm>

#include "ir/ops/traits.hpp"

namespace suture {
namespace {

bool any_within(const Node& node, bool (*holds)(const Node&)) {
  return holds(node) || std::ranges::any_of(node.subgraphs(), [&](const Subgraph& inner) {
           return std::ranges::any_of(*inner.graph, [&](const Node& each) { return any_within(each, holds); });
         });
}

bool writes(const Signature& signature) { return std::ranges::any_of(signature.inputs, &Parameter::is_written); }

bool writes_itself(const Node& node) {
  const Signature& signature = node.signature();
  if (signature.family != Signature::Family::open) return writes(signature);
  if (node.is("prim::SetAttr") || node.attribute("writes") != nullptr) return true;
  // The overload is not resolved yet. Every operator has one that writes to `out`, which is never positional.
  return std::ranges::any_of(torch_overloads(signature.name), [](const Signature* overload) {
    return std::ranges::any_of(overload->inputs,
                               [](const Parameter& input) { return input.is_written && !input.keyword_only; });
  });
}

bool draws_itself(const Node& node) {
  if (node.is("Dropout")) {
    const Value* training = node.input(2);
    return training != nullptr && (training->constant() == nullptr || training->constant()->ints() != Ints{0});
  }
  return has_trait(node, trait::random);
}

}  // namespace

bool is_placeholder(const Model& model, const Node& node) {
  return !node.is_standard() && model.function_called_by(node) == nullptr;
}

bool has_placeholders(const Model& model) {
  return any_node(*model.graph, [&](const Node& node) { return is_placeholder(model, node); });
}

bool has_pytorch_operators(const Model& model) {
  return any_node(*model.graph, [](const Node& node) { return is_torch_domain(node.signature().domain); });
}

bool has_effect(const Node& node) {
  return any_within(node, [](const Node& each) {
    return each.is("prim::RaiseException") || each.is("aten::_assert_scalar") || writes_itself(each);
  });
}

bool is_random(const Node& node) { return any_within(node, draws_itself); }

Node& PlaceholderWriter::node(std::string_view name, std::optional<std::string_view> overload,
                              std::vector<Value*> inputs, std::size_t output_count) {
  const Signature* signature = overload ? torch_signature(name, *overload) : nullptr;
  if (signature == nullptr) {
    const Signature& bare = open_signature(name);
    signature = &open_signature(bare.domain, bare.op_type, overload.value_or(""));
  }
  return position_->graph().insert_before(*position_, *signature, std::move(inputs), output_count);
}

Value& PlaceholderWriter::none() { return node("prim::Constant", std::nullopt, {}).output(); }

Value& PlaceholderWriter::constant(AttributeValue value) {
  Value& result = none();
  result.producer()->set_attribute("value", std::move(value));
  return result;
}

Value& PlaceholderWriter::numbers(Tensor tensor) { return constant(std::move(tensor)); }
Value& PlaceholderWriter::string(std::string value) { return constant(std::move(value)); }
Value& PlaceholderWriter::boolean(bool value) {
  return numbers(Tensor::from_ints(DType::boolean, {}, {value ? 1 : 0}));
}
Value& PlaceholderWriter::integer(std::int64_t value) { return numbers(Tensor::from_ints(DType::int64, {}, {value})); }
Value& PlaceholderWriter::real(double value) { return numbers(Tensor::from_reals(DType::float64, {}, {value})); }

Value& PlaceholderWriter::complex(double real, double imaginary) {
  return numbers(
      Tensor::from_bytes(DType::complex128, {}, Tensor::from_reals(DType::float64, {2}, {real, imaginary}).bytes()));
}

Value& PlaceholderWriter::integers(const Ints& values) {
  return numbers(Tensor::from_ints(DType::int64, {std::ssize(values)}, values));
}
Value& PlaceholderWriter::list(std::vector<Value*> items) {
  return node("prim::ListConstruct", std::nullopt, std::move(items)).output();
}

}  // namespace suture

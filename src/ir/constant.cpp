#include "ir/constant.hpp"

namespace suture {

std::optional<Tensor> tensor_of(const AttributeValue& value) {
  using Strings = std::vector<std::string>;
  if (const auto* one = std::get_if<std::int64_t>(&value)) return Tensor::from_ints(DType::int64, {}, {*one});
  if (const auto* one = std::get_if<double>(&value)) return Tensor::from_reals(DType::float32, {}, {*one});
  if (const auto* one = std::get_if<std::string>(&value)) return Tensor::from_strings({}, {*one});
  if (const auto* all = std::get_if<Ints>(&value)) return Tensor::from_ints(DType::int64, {std::ssize(*all)}, *all);
  if (const auto* all = std::get_if<Reals>(&value)) return Tensor::from_reals(DType::float32, {std::ssize(*all)}, *all);
  if (const auto* all = std::get_if<Strings>(&value)) return Tensor::from_strings({std::ssize(*all)}, *all);
  if (const auto* tensor = std::get_if<Tensor>(&value)) return *tensor;
  return std::nullopt;
}

std::optional<Tensor> known_tensor(const Value& value) {
  if (const Tensor* tensor = value.constant()) return *tensor;
  const Type& type = value.type;
  const std::optional<Ints> numbers = type.contents && type.is_ranked() ? constant_sizes(*type.contents) : std::nullopt;
  const std::optional<Ints> sizes = numbers ? constant_sizes(*type.shape) : std::nullopt;
  return sizes ? std::optional(Tensor::from_ints(type.dtype, *sizes, *numbers)) : std::nullopt;
}

void normalize_constant(Node& node) {
  if (!node.is("Constant") || node.attributes.size() != 1 || !node.attributes[0].name.starts_with("value_")) return;
  if (auto tensor = tensor_of(node.attributes[0].value)) node.attributes[0] = {"value", std::move(*tensor)};
}

}  // namespace suture

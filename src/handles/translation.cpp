#include "handles/translation.hpp"

#include <algorithm>

#include "support/fail.hpp"

namespace suture::graph::detail {
namespace {

Dim to_dim(const Size& size) {
  constexpr std::int64_t largest = std::int64_t{1} << 40;
  if (const auto* name = std::get_if<std::string>(&size)) {
    if (name->empty() || *name == "?") return Dim::fresh();
    const std::optional<Dim> parsed = Dim::parse(*name);
    return parsed && !parsed->is_constant() ? *parsed : Dim::symbol(*name);
  }
  const std::int64_t number = std::get<std::int64_t>(size);
  if (number < -1 || number > largest) fail(Status::usage, "{} is not a size", number);
  return number == -1 ? Dim::fresh() : Dim(number);
}

}  // namespace

DType dtype_named(std::string_view name) {
  const std::optional<DType> dtype = parse_dtype(name);
  if (!dtype || dtype == DType::undefined) fail(Status::usage, "{:?} is not a dtype, as float32 and int64 are", name);
  return *dtype;
}

Tensor to_public(ir::Tensor tensor) { return Elements::share(std::make_shared<Elements>(std::move(tensor))); }

Type to_public(const ir::Type& type) {
  if (!type.is_tensor()) return {};
  Type told{.dtype = type.dtype == DType::undefined ? "" : std::string(format_as(type.dtype))};
  if (!type.shape) return told;
  std::ranges::transform(*type.shape, std::back_inserter(told.shape.emplace()), [](Dim size) {
    return size.is_constant() ? Size(*size.constant()) : Size(size.is_named() ? format_as(size) : "?");
  });
  return told;
}

ir::Type to_ir(const Type& type) {
  if (type == Type{}) return {};
  ir::Type made = ir::Type::tensor(type.dtype.empty() ? DType::undefined : dtype_named(type.dtype));
  if (type.shape) std::ranges::transform(*type.shape, std::back_inserter(made.shape.emplace()), to_dim);
  return made;
}

std::optional<Attribute> to_public(const AttributeValue& value) {
  return std::visit(
      []<class Held>(const Held& held) -> std::optional<Attribute> {
        if constexpr (std::is_same_v<Held, ir::Tensor>) {
          return to_public(held);
        } else if constexpr (std::is_same_v<Held, ir::AttributeReference>) {
          return AttributeReference{held.name};
        } else if constexpr (std::is_convertible_v<Held, Attribute>) {
          return held;
        } else {
          return std::nullopt;
        }
      },
      value);
}

AttributeValue to_ir(const Attribute& value) {
  return std::visit(
      []<class Held>(const Held& held) -> AttributeValue {
        if constexpr (std::is_same_v<Held, Tensor>) {
          return Elements::of(held);
        } else if constexpr (std::is_same_v<Held, AttributeReference>) {
          fail(Status::usage, "only a standard operator in a function can refer to the attribute {}", held.name);
        } else {
          return held;
        }
      },
      value);
}

}  // namespace suture::graph::detail

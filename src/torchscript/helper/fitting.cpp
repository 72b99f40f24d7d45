#include "torchscript/helper/fitting.hpp"

#include <algorithm>

namespace suture::libtorch {
namespace {

using Kind = Handle::Kind;

std::optional<Object> only_if(bool fits, Object value) { return fits ? std::optional(std::move(value)) : std::nullopt; }

bool is_generic(const Annotation& type) {
  return type.kind == "VarType" || std::ranges::any_of(type.items, is_generic);
}

std::string_view kind_of_number(const Object& number) {
  if (std::holds_alternative<bool>(number)) return "BoolType";
  if (std::holds_alternative<std::int64_t>(number)) return "IntType";
  return std::holds_alternative<double>(number) ? "FloatType" : "ComplexType";
}

}  // namespace

std::optional<Objects> Fitting::fit_all(const Arguments& arguments, const Overload& overload) {
  const std::vector<Parameter>& parameters = overload.parameters;
  if (arguments.size() > parameters.size() && !overload.takes_more) return std::nullopt;
  Objects stack;
  for (std::size_t index = 0; index < std::max(parameters.size(), arguments.size()); ++index) {
    std::optional<Object> value = index < arguments.size() ? arguments[index] : std::nullopt;
    if (index < parameters.size()) {
      const Parameter& parameter = parameters[index];
      value = fit(value.value_or(parameter.fallback.value_or(Object())), parameter.annotation, parameter.length);
      if (!value) return std::nullopt;
    }
    stack.push_back(value.value_or(Object()));
  }
  return stack;
}

std::optional<Object> Fitting::fit(const Object& value, const Annotation& type, int list_length) {
  const std::string& kind = type.kind;
  if (kind == "OptionalType") return is_none(value) ? std::optional(value) : fit(value, type.items.at(0), list_length);
  if (kind == "TensorType") {
    if (is_number(value)) conversions_ += 2;
    return only_if(is_number(value) || is_tensor(value), value);
  }
  if (kind == "ListType") return fit_list(value, type.items.at(0), list_length);
  if (kind == "IntType" || kind == "FloatType" || kind == "BoolType" || kind == "ComplexType" || kind == "NumberType")
    return fit_number(value, kind);
  if (kind == "DeviceObjType") return only_if(std::holds_alternative<std::string>(value), std::string("cpu"));
  if (kind == "StringType") return only_if(std::holds_alternative<std::string>(value), value);
  if (kind == "DictType") return only_if(is(Kind::dict, value), value);
  if (kind == "TupleType" || kind == "AnyTupleType") return only_if(is(Kind::tuple, value), value);
  if (kind == "AnyListType") return only_if(is(Kind::list, value), value);
  if (kind == "NoneType") return only_if(is_none(value), value);
  if (kind == "ClassType") return only_if(is(Kind::foreign, value), value);
  return only_if(kind == "AnyType" || kind == "VarType", value);
}

bool Fitting::is_tensor_up_to(std::size_t rank, const Object& value) const {
  return is(Kind::tensor, value) && kernels_.torch().memory(handle_of(value)).shape.size() <= rank;
}

std::optional<Object> Fitting::fit_number(const Object& value, std::string_view kind) {
  if (is_tensor_up_to(0, value)) {
    conversions_ += 2;
    return fit_number(kernels_.call("aten::item", "", {value}), kind);
  }
  if (!is_number(value) || kind == "NumberType" || kind_of_number(value) == kind)
    return only_if(is_number(value), value);
  ++conversions_;
  if (const auto* real = std::get_if<double>(&value)) return only_if(kind == "ComplexType", std::complex(*real));
  if (kind_of_number(value) == "ComplexType") return std::nullopt;
  const std::int64_t integer = number_as_tensor(value).ints().front();
  if (kind == "IntType") return integer;
  if (kind == "BoolType") return integer != 0;
  const auto real = static_cast<double>(integer);
  return kind == "FloatType" ? Object(real) : Object(std::complex(real));
}

std::optional<Object> Fitting::fit_list(const Object& value, const Annotation& item_type, int length) {
  if (item_type.kind != "TensorType" && is_tensor_up_to(1, value)) {
    conversions_ += 3;
    return fit_list(kernels_.as_python(kernels_.view(value)), item_type, length);
  }
  if (is_generic(item_type)) return only_if(is(Kind::list, value), value);
  if (!is_sequence(value) && (!is_number(value) || length == 0)) return std::nullopt;
  Objects items = is_sequence(value) ? kernels_.torch().items(handle_of(value)) : Objects(length, value);
  for (Object& item : items) {
    std::optional<Object> fitted = fit(item, item_type);
    if (!fitted) return std::nullopt;
    item = *std::move(fitted);
  }
  return kernels_.torch().container(Kind::list, items);
}

}  // namespace suture::libtorch

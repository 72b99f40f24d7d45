#pragma once

#include <ATen/core/enum_type.h>
#include <ATen/core/ivalue.h>
#include <ATen/core/jit_type.h>
#include <ATen/ops/scalar_tensor.h>

#include "torchscript/helper/torch.hpp"

// Values and types, to and from libtorch's. A part of main.cpp; it is a header because each source file that includes
// libtorch takes long to compile.
namespace suture::libtorch {

using c10::IValue;

inline Handle::Kind kind_of(const IValue& value) {
  using Kind = Handle::Kind;
  if (value.isTensor()) {
    const at::Tensor& tensor = value.toTensor();
    return tensor.is_quantized() ? Kind::quantized : tensor.layout() != c10::kStrided ? Kind::sparse : Kind::tensor;
  }
  if (value.isObject()) return value.isCustomClass() ? Kind::foreign : value.isModule() ? Kind::module : Kind::instance;
  if (value.isList()) return Kind::list;
  if (value.isTuple()) return Kind::tuple;
  if (value.isGenericDict()) return Kind::dict;
  return value.isEnum() ? Kind::enumeration : Kind::other;
}

inline Object object_of(const IValue& value) {
  if (value.isNone() || value.isGenerator() || (value.isTensor() && !value.toTensor().defined())) return {};
  if (value.isBool()) return value.toBool();
  if (value.isInt()) return value.toInt();
  if (value.isDouble()) return value.toDouble();
  if (value.isComplexDouble()) return static_cast<std::complex<double>>(value.toComplexDouble());
  if (value.isString()) return value.toStringRef();
  if (value.isDevice()) return c10::DeviceTypeName(value.toDevice().type(), true);
  return Handle{kind_of(value), value};
}

inline Objects objects_of(c10::ArrayRef<IValue> values) {
  Objects objects;
  for (const IValue& value : values) objects.push_back(object_of(value));
  return objects;
}

inline const IValue& native(const Handle& handle) { return std::any_cast<const IValue&>(handle.native); }

inline IValue native(const Object& object) {
  return std::visit(
      []<class Held>(const Held& held) -> IValue {
        if constexpr (std::is_same_v<Held, std::monostate>)
          return {};
        else if constexpr (std::is_same_v<Held, std::complex<double>>)
          return c10::complex<double>(held);
        else if constexpr (std::is_same_v<Held, Handle>)
          return native(held);
        else
          return held;
      },
      object);
}

/// libtorch's containers know the type of their items, and its kernels take a number for a tensor only wrapped in one.
inline IValue typed(const IValue& value, const c10::TypePtr& type) {
  if (value.isNone() || type->hasFreeVariables()) return value;
  switch (type->kind()) {
    case c10::TypeKind::OptionalType: return typed(value, type->containedType(0));
    case c10::TypeKind::DeviceObjType: return c10::Device(c10::kCPU);
    case c10::TypeKind::TensorType: {
      if (value.isTensor()) return value;
      at::Tensor wrapped = at::scalar_tensor(value.toScalar(), value.toScalar().type());
      wrapped.unsafeGetTensorImpl()->set_wrapped_number(true);
      return wrapped;
    }
    case c10::TypeKind::ListType: {
      c10::impl::GenericList list(type->containedType(0));
      for (const IValue& item : value.toListRef()) list.push_back(typed(item, type->containedType(0)));
      return list;
    }
    case c10::TypeKind::TupleType: {
      std::vector<IValue> items;
      for (const IValue& item : value.toTupleRef().elements())
        items.push_back(typed(item, type->containedType(items.size())));
      return c10::ivalue::Tuple::createNamed(std::move(items), type->expect<c10::TupleType>());
    }
    case c10::TypeKind::DictType: {
      c10::impl::GenericDict dict(type->containedType(0), type->containedType(1));
      for (const auto& entry : value.toGenericDict())
        dict.insert(entry.key(), typed(entry.value(), type->containedType(1)));
      return dict;
    }
    default: return value;
  }
}

inline Annotation annotation_of(const c10::TypePtr& type) {
  Annotation annotation{c10::typeKindToString(type->kind()), type->annotation_str()};
  // What a class contains is its attributes.
  if (type->kind() == c10::TypeKind::ClassType) return annotation;
  for (const c10::TypePtr& item : type->containedTypes()) annotation.items.push_back(annotation_of(item));
  if (const auto tuple = type->cast<c10::TupleType>(); tuple && tuple->names()) {
    const auto names = *tuple->names();
    annotation.fields.assign(names.begin(), names.end());
  }
  return annotation;
}

inline std::vector<Parameter> parameters_of(const c10::FunctionSchema& schema) {
  std::vector<Parameter> parameters;
  for (const c10::Argument& argument : schema.arguments()) {
    Parameter& parameter = parameters.emplace_back(Parameter{argument.name(), annotation_of(argument.type())});
    if (argument.default_value()) parameter.fallback = object_of(*argument.default_value());
    parameter.length = argument.N().value_or(0);
  }
  return parameters;
}

}  // namespace suture::libtorch

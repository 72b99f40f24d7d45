#include "ir/type.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace suture {
namespace {

Type holding(Type::Kind kind, Type element) {
  element.contents.reset();
  return {.kind = kind, .element = std::make_shared<const Type>(std::move(element))};
}

}  // namespace

Type Type::tensor(DType dtype, std::optional<Shape> shape) {
  return {.kind = Kind::tensor, .dtype = dtype, .shape = std::move(shape)};
}

Type Type::sequence(Type element) { return holding(Kind::sequence, std::move(element)); }
Type Type::optional(Type element) { return holding(Kind::optional, std::move(element)); }

bool operator==(const Type& a, const Type& b) {
  const bool same_element = a.element && b.element ? *a.element == *b.element : a.element == b.element;
  return a.kind == b.kind && a.dtype == b.dtype && a.shape == b.shape && a.contents == b.contents && same_element;
}

Type join(const Type& a, const Type& b) {
  if (a.kind != b.kind) return {};
  Type joined;
  joined.kind = a.kind;
  if (a.dtype == b.dtype) joined.dtype = a.dtype;
  if (a.element && b.element) joined.element = std::make_shared<const Type>(join(*a.element, *b.element));
  if (a.shape && b.shape && a.shape->size() == b.shape->size()) {
    Shape& shape = joined.shape.emplace(*a.shape);
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] != (*b.shape)[axis]) shape[axis] = Dim::fresh();
    }
  }
  if (a.shape == b.shape && a.contents == b.contents) joined.contents = a.contents;
  return joined;
}

bool contradicts(const Type& a, const Type& b) {
  if (a.kind == Type::Kind::unknown || b.kind == Type::Kind::unknown) return false;
  if (a.kind != b.kind) return true;
  if (a.dtype != DType::undefined && b.dtype != DType::undefined && a.dtype != b.dtype) return true;
  if (a.element && b.element) return contradicts(*a.element, *b.element);
  return a.shape && b.shape &&
         !std::ranges::equal(*a.shape, *b.shape, [](Dim x, Dim y) { return equal(x, y) != false; });
}

std::string shape_text(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ",")); }

std::string format_as(const Type& type) {
  const std::string element = type.element ? format_as(*type.element) : "?";
  const std::string_view dtype = type.dtype == DType::undefined ? "?" : format_as(type.dtype);
  const std::string shape = type.shape ? shape_text(*type.shape) : "[...]";
  switch (type.kind) {
    case Type::Kind::tensor: return fmt::format("{}{}", dtype, shape);
    case Type::Kind::sparse_tensor: return fmt::format("sparse<{}{}>", dtype, shape);
    case Type::Kind::sequence: return fmt::format("sequence<{}>", element);
    case Type::Kind::optional: return fmt::format("optional<{}>", element);
    case Type::Kind::map: return fmt::format("map<{},{}>", dtype, element);
    case Type::Kind::unknown: break;
  }
  return "?";
}

}  // namespace suture

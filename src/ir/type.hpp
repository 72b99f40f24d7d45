#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/dim/dim.hpp"
#include "ir/dtype.hpp"

namespace suture {

/// What is known of a value before the model runs.
struct Type {
  enum class Kind : std::uint8_t { unknown, tensor, sparse_tensor, sequence, optional, map };

  Kind kind = Kind::unknown;
  /// Of a tensor's elements, or of a map's keys.
  DType dtype = DType::undefined;
  /// Nothing where the rank is unknown.
  std::optional<Shape> shape;
  /// What a sequence, an optional or a map holds.
  std::shared_ptr<const Type> element;
  /// The elements of a small integer or bool tensor, in row-major order, where they follow from sizes and constants.
  std::optional<std::vector<Dim>> contents;

  static Type tensor(DType dtype, std::optional<Shape> shape = std::nullopt);
  static Type sequence(Type element);
  static Type optional(Type element);

  bool is_tensor() const { return kind == Kind::tensor; }
  /// Whether it is a tensor of known dtype and rank.
  bool is_ranked() const { return is_tensor() && dtype != DType::undefined && shape.has_value(); }

  friend bool operator==(const Type& a, const Type& b);
};

/// The most elements for which `Type::contents` is tracked.
inline constexpr std::int64_t max_contents = 64;

/// The type of a value that has either type `a` or type `b`. Sizes that differ become fresh symbols.
Type join(const Type& a, const Type& b);
/// Whether no value can have both types.
bool contradicts(const Type& a, const Type& b);

/// `float32[batch,3]`, `sequence<int64[?]>`, `float32[...]` for an unknown rank.
std::string format_as(const Type& type);
std::string shape_text(const Shape& shape);

inline bool lacks_dtype(const Type& type) {
  return type.kind == Type::Kind::unknown || (type.is_tensor() && type.dtype == DType::undefined);
}

}  // namespace suture

#pragma once

#include <variant>

#include "rewrite/builder/val.hpp"

namespace suture {

/// What a Val points to. Rules never see one.
struct Term {
  Val::Kind kind = Val::Kind::none;
  /// What holds a tensor, or a number of run time.
  Value* value = nullptr;
  /// With this, the number is not `value` but its size along this axis, which has not been read yet.
  std::optional<std::int64_t> size_axis;
  /// Whether `value`, or the Tensor in `literal`, is the real view of something complex.
  bool is_complex = false;
  /// A known number, a constant that is not in the graph yet, a dtype, a string, or the tag of a record.
  std::variant<std::monostate, bool, std::int64_t, double, Tensor, DType, std::string> literal;
  Vals items;
};

}  // namespace suture

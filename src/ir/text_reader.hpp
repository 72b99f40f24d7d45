#pragma once

#include <string_view>

#include "ir/model.hpp"

namespace suture {

/// Reads what `to_text` prints; docs/internals/testing.md describes the form. The text does not hold the elements of
/// large tensors, so these get arbitrary ones. Throws an Error with line and column.
Model read_text(std::string_view text, int opset = rule_opset);

// The printer asks these, so that it adds quotes or a dtype only where the reader needs them.

/// Whether the name can be read without quotes.
bool is_bare_name(std::string_view name);

/// The dtype of a constant that is written without one, such as the 2 in `Mul(x, 2)`.
struct ImpliedDType {
  DType of_integers = DType::int64;
  DType of_reals = DType::float32;

  DType of(bool is_integral) const { return is_integral ? of_integers : of_reals; }
  /// That of another input that must have the same dtype; or of a floating first input, as for the exponent of Pow; or
  /// the only one that the operator admits.
  static ImpliedDType of_input(const Node& user, std::size_t index);
  /// Undefined unless the attribute is known to be a tensor.
  static ImpliedDType of_attribute(const Signature& signature, std::string_view name);
};

}  // namespace suture

#pragma once

#include <concepts>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.hpp"

namespace suture {

struct Term;
class Val;
using Vals = std::vector<Val>;

/// An argument or result of an operator, as a rule sees it: a tensor, a Python number, a list, a string, a dtype or
/// None. Only tensors need be in the graph; the rest become nodes or constants when a node uses them. A Val is a
/// pointer into the current Builder, and is valid as long as that exists.
///
/// A question that the Val cannot answer, such as the rank of a tensor of unknown rank, declines the rule.
class Val {
 public:
  enum class Kind : std::uint8_t {
    none,
    number,  ///< A Python bool, int, float or complex, known now or at run time.
    tensor,  ///< Any value of the graph, so also a sequence.
    list,    ///< Of known length.
    string,
    dtype,
    record,  ///< Named parts that only the rules of one family understand, such as a quantized tensor.
  };

  Val() = default;
  // NOLINTBEGIN(google-explicit-constructor): literals stand wherever a Val does
  Val(bool value);
  template <std::integral Integer>
  Val(Integer value) : Val(from_integer(static_cast<std::int64_t>(value))) {}
  Val(double value);
  Val(const char* text);
  Val(const std::string& text);
  Val(DType dtype);
  Val(const Tensor& tensor);
  Val(const Ints& values);
  Val(const Reals& values);
  Val(const Vals& items);
  // NOLINTEND(google-explicit-constructor)
  explicit Val(const Term* term) : term_(term) {}
  /// Returns None for null. Looks through the constants and lists of the placeholder form.
  static Val of(Value* value);
  static Val record(std::string tag, Vals parts);

  Kind kind() const;
  bool is_none() const { return term_ == nullptr; }
  bool is_number() const { return kind() == Kind::number; }
  bool is_tensor() const { return kind() == Kind::tensor; }
  bool is_list() const { return kind() == Kind::list; }
  bool is_string() const { return kind() == Kind::string; }
  bool is_record(std::string_view tag) const;
  /// A list whose length is known only at run time.
  bool is_sequence() const;
  bool is_complex() const;
  /// Whether both are one value of the graph, or equal literals.
  bool is_same(Val other) const;
  Val value_or(Val fallback) const { return is_none() ? fallback : *this; }

  // The type of a tensor or number. Numbers have rank 0, and are bool, int64, float64 or complex128.
  Type type() const;
  DType dtype() const;
  bool has_rank() const;
  int rank() const;
  Shape shape() const;
  /// Counts a negative axis from the end. As in PyTorch, a 0-d tensor admits 0 and -1.
  std::int64_t axis(std::int64_t axis) const;
  Dim dim(std::int64_t axis) const;
  /// Declines if the size is dynamic.
  std::int64_t fixed_dim(std::int64_t axis) const;
  /// A size as a number: a literal where it is known, and otherwise read at run time. A 0-d tensor gives 1.
  Val size(std::int64_t axis) const;
  Vals sizes() const;
  Val numel() const;

  // What it holds, if that is known before the model runs. These take numbers and constant tensors alike.
  bool is_constant() const;
  std::optional<Tensor> constant() const;
  /// A single integer or bool, in terms of the sizes of the model's inputs; `Dim::unknown()` where it is not.
  Dim symbolic() const;
  /// Whether it is a single number that is known to equal `value`. Never declines.
  bool is(double value) const;
  bool boolean() const;
  std::int64_t integer() const;
  double real() const;
  /// Of a list or a tensor. A single number counts as a list of one, and None as an empty list.
  Ints integers() const;
  Reals reals() const;
  const std::string& text() const;
  /// A dtype argument. An integer is taken as a `c10::ScalarType`.
  DType as_dtype() const;
  DType as_dtype_or(DType fallback) const { return is_none() ? fallback : as_dtype(); }
  /// The items of a list, the parts of a record, or the numbers in a 1-D tensor of known length. None has none.
  Vals elements() const;

  /// As a tensor of that dtype, with a Cast if need be. None stays None.
  Val to(DType dtype) const;
  /// A number, or a list of numbers, as a tensor of its own dtype.
  Val as_tensor() const;
  /// A tensor of one element as a Python number.
  Val as_number() const;
  /// Complex tensors are real ones with a last axis of 2, and these two only change the point of view. No ONNX
  /// operator takes a complex Val.
  Val as_real() const;
  Val as_complex() const;
  /// States a shape that the rule's author knows and inference may not, from a list of sizes. Returns `*this`.
  Val assume_shape(const Vals& sizes) const;

  /// The value of the graph that holds it, built now if there is none yet.
  Value& value() const;
  /// The node that computes a tensor; null for all else.
  Node* producer() const;
  const Term* term() const { return term_; }

 private:
  static Val from_integer(std::int64_t value);

  const Term* term_ = nullptr;
};

/// For messages: `float32[batch,3]`, `2.5`, `[1, 2]`, `None`.
std::string format_as(Val val);

/// Thrown by `decline`. Drivers catch it, and remove what the rule had built.
struct Declined {
  std::string reason;
};

/// Gives up on the current rule, because it could not be right. The reason is shown if no other rule applies.
[[noreturn]] void decline(std::string reason);

}  // namespace suture

#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "suture/graph/handles.hpp"

namespace suture::graph {

namespace detail {
class RuleCall;
struct RuleList;
}  // namespace detail

class Operand;
using Operands = std::vector<Operand>;

/// An argument or result of an operator, as a rule's function sees it. It is valid only in that call of the function,
/// and throws StaleHandle anywhere else. A question that it cannot answer throws Decline.
class Operand {
 public:
  enum class Kind : std::uint8_t {
    none,
    number,  ///< Known now or at run time. It takes the dtype of the tensor that it meets.
    tensor,
    list,
    string,
    dtype,
  };

  Operand() = default;
  // NOLINTBEGIN(google-explicit-constructor): literals stand wherever an Operand does
  Operand(bool value);
  template <std::integral Integer>
  Operand(Integer value) : Operand(from_integer(static_cast<std::int64_t>(value))) {}
  Operand(double value);
  Operand(const char* text) : Operand(std::string(text)) {}
  Operand(const std::string& text);
  Operand(const Tensor& tensor);
  // NOLINTEND(google-explicit-constructor)
  static Operand list(const Operands& items);
  static Operand dtype(std::string_view name);

  Kind kind() const;
  /// Of a tensor or a number.
  Type type() const;
  /// What a tensor or a number holds, if that is known before the model runs.
  std::optional<Tensor> constant() const;
  /// Of a list, or of a 1-D tensor of known length.
  Operands items() const;
  /// A string, or the name of a dtype.
  std::string text() const;
  /// The value of the graph that holds it, if one does, to look at but not to edit.
  std::optional<Value> value() const;

  /// A size as a number, which is read at run time if need be.
  Operand size(std::int64_t axis) const;
  /// As a tensor of that dtype.
  Operand to(std::string_view dtype) const;

 private:
  friend class detail::RuleCall;
  static Operand from_integer(std::int64_t value);

  std::uint64_t call_serial_ = 0;
  std::size_t index_ = 0;
};

using Keywords = std::map<std::string, Operand>;

/// Builds an operator of a replacement, as the rule language does, and returns its first result: `Conv` as opset 24 has
/// it, `aten::add`, or `domain::Name`. A keyword is an attribute or an input.
Operand op(std::string_view name, const Operands& arguments, const Keywords& keywords = {});
/// The same, returning `count` results.
Operands ops(std::size_t count, std::string_view name, const Operands& arguments, const Keywords& keywords = {});

// On tensors each is the ONNX operator, and on two numbers it is Python's.
Operand operator+(const Operand& a, const Operand& b);
Operand operator-(const Operand& a, const Operand& b);
Operand operator*(const Operand& a, const Operand& b);
Operand operator/(const Operand& a, const Operand& b);
Operand operator-(const Operand& a);
Operand floor_div(const Operand& a, const Operand& b);

/// What a rule's functions are given.
struct Match {
  /// The inputs of the operator, for a lowering.
  Operands arguments;
  /// The variables of a pattern. For a lowering, the attributes and keyword-only arguments.
  Keywords named;
  /// The nodes of a pattern, the roots first, to look at but not to edit. There are none while placeholders are
  /// lowered.
  std::vector<Node> nodes;

  const Operand& operator[](std::size_t index) const;
  const Operand& operator[](const std::string& name) const;
};

/// Returns one Operand for each result of the roots, or none to leave the match as it is.
using Replacement = std::function<Operands(const Match&)>;
using Guard = std::function<bool(const Match&)>;

/// Rules, tried in the order in which they were added. Any exception from their functions except Decline ends the pass
/// and reaches its caller.
class Rules {
 public:
  Rules();

  /// `name` is what messages call the text.
  Rules& add_text(std::string_view text, std::string_view name = "rules");
  Rules& add_file(const std::string& path);
  /// `pattern` is the part of a rule before `=>`, clauses included.
  Rules& add(const std::string& name, std::string_view pattern, Replacement replacement, Guard guard = {});
  /// For one operator with whatever arguments: `mylib::scale`, `aten::add.Tensor`.
  Rules& add_lowering(const std::string& op, Replacement replacement);

  // There is no move, so that a set of rules is always usable.
  Rules(const Rules&) = default;
  Rules& operator=(const Rules&) = default;
  ~Rules() = default;

 private:
  friend struct detail::RuleList;

  std::shared_ptr<detail::RuleList> list_;
};

}  // namespace suture::graph

#include <algorithm>

#include "handles/operators.hpp"
#include "handles/rule_call.hpp"
#include "rewrite/builder/onnx_call.hpp"
#include "support/fail.hpp"
#include "support/spelling.hpp"

namespace suture::graph {
namespace {

using detail::RuleCall;

/// Unwraps `operands`, calls `make`, and wraps its result.
template <class Make, class... Each>
Operand built(const Make& make, const Each&... operands) {
  return RuleCall::serve([&](RuleCall& rule_call) { return rule_call.wrap(Val(make(rule_call[operands]...))); });
}

template <class Literal>
Operand literal(const Literal& value) {
  return built([&] { return value; });
}

template <class Question>
auto asked(const Operand& operand, const Question& question) {
  return RuleCall::serve([&](RuleCall& rule_call) { return question(rule_call[operand]); });
}

/// Checked here, because the engine would only decline, and a mistyped name would look like a rule that never matches.
void require_known(std::string_view name, const Keywords& keywords) {
  const Signature* standard = standard_operator(name);
  if (standard == nullptr && (name.find("::") == std::string_view::npos || name.ends_with(':')))
    fail(Status::usage, "ONNX has no operator {:?}{}", name, suggestion(name, onnx_operator_names()));
  for (const auto& [keyword, value] : keywords) {
    if (standard != nullptr && !standard->input_index(keyword)) detail::require_attribute(*standard, keyword);
  }
}

Val as_keyword(Val value, const Signature* standard, std::string_view keyword) {
  const Parameter* parameter = standard != nullptr ? standard->attribute(keyword) : nullptr;
  const bool names_dtype = parameter != nullptr && parameter->kind == Parameter::Kind::dtype && value.is_string();
  return names_dtype ? Val(detail::dtype_named(value.text())) : value;
}

}  // namespace

Operand::Operand(bool value) : Operand(literal(value)) {}
Operand::Operand(double value) : Operand(literal(value)) {}
Operand::Operand(const std::string& text) : Operand(literal(text)) {}
Operand::Operand(const Tensor& tensor) : Operand(literal(detail::Elements::of(tensor))) {}
Operand Operand::from_integer(std::int64_t value) { return literal(value); }
Operand Operand::dtype(std::string_view name) { return literal(detail::dtype_named(name)); }
Operand Operand::list(const Operands& items) { return built(std::identity(), items); }

Operand::Kind Operand::kind() const {
  if (call_serial_ == 0) return Kind::none;
  switch (asked(*this, [](Val val) { return val.kind(); })) {
    case Val::Kind::number: return Kind::number;
    case Val::Kind::tensor: return Kind::tensor;
    case Val::Kind::string: return Kind::string;
    case Val::Kind::dtype: return Kind::dtype;
    default: return Kind::list;
  }
}

Type Operand::type() const {
  return asked(*this, [](Val val) { return detail::to_public(val.type()); });
}

std::optional<Tensor> Operand::constant() const {
  return asked(*this, [](Val val) {
    const std::optional<ir::Tensor> tensor = val.constant();
    return tensor ? std::optional(detail::to_public(*tensor)) : std::nullopt;
  });
}

Operands Operand::items() const {
  return RuleCall::serve([&](RuleCall& rule_call) { return rule_call.wrap(rule_call[*this].elements()); });
}

std::string Operand::text() const {
  return asked(*this, [](Val val) { return val.kind() == Val::Kind::dtype ? format_as(val) : val.text(); });
}

std::optional<Value> Operand::value() const {
  return RuleCall::serve([&](RuleCall& rule_call) {
    const Term* term = rule_call[*this].term();
    const bool is_held = term != nullptr && term->value != nullptr && !term->size_axis;
    return is_held ? std::optional(rule_call.view().handle(*term->value)) : std::nullopt;
  });
}

Operand Operand::size(std::int64_t axis) const {
  return built([&](Val val) { return val.size(axis); }, *this);
}

Operand Operand::to(std::string_view dtype) const {
  return built([&](Val val) { return val.to(detail::dtype_named(dtype)); }, *this);
}

Operands ops(std::size_t count, std::string_view name, const Operands& arguments, const Keywords& keywords) {
  if (count == 0 || count > detail::most_links) fail(Status::usage, "no node has {} results", count);
  require_known(name, keywords);
  return RuleCall::serve([&](RuleCall& rule_call) {
    ir::Keywords named;
    for (const auto& [keyword, value] : keywords)
      named.push_back({keyword, as_keyword(rule_call[value], standard_operator(name), keyword)});
    return rule_call.wrap(ir::ops(count, name, rule_call[arguments], named));
  });
}

Operand op(std::string_view name, const Operands& arguments, const Keywords& keywords) {
  return ops(1, name, arguments, keywords).front();
}

Operand operator+(const Operand& a, const Operand& b) { return built(std::plus(), a, b); }
Operand operator-(const Operand& a, const Operand& b) { return built(std::minus(), a, b); }
Operand operator*(const Operand& a, const Operand& b) { return built(std::multiplies(), a, b); }
Operand operator/(const Operand& a, const Operand& b) { return built(std::divides(), a, b); }
Operand operator-(const Operand& a) { return built(std::negate(), a); }

Operand floor_div(const Operand& a, const Operand& b) {
  return built([](Val x, Val y) { return ir::floor_div(x, y); }, a, b);
}

}  // namespace suture::graph

// The operators of Val: Python's on numbers, ONNX's on tensors.

#include <cmath>

#include "rewrite/builder/build.hpp"
#include "rewrite/builder/term.hpp"

namespace suture {
namespace {

bool is_literal(Val x) { return x.is_number() && x.term()->value == nullptr && !x.is_complex(); }
bool is_literal(Val x, double value) { return is_literal(x) && x.real() == value; }
bool are_numbers(Val a, Val b) { return a.is_number() && b.is_number(); }
bool is_real(Val x) { return is_floating(x.dtype()); }

/// Python counts a bool as an int.
Val countable(Val x) { return x.is_number() && x.dtype() == DType::boolean ? x.to(DType::int64).as_number() : x; }

/// Whether `neutral` is the literal `value`, and leaving it out changes neither the dtype nor the kind of the result.
bool is_neutral(Val neutral, double value, Val other) {
  return is_literal(neutral, value) &&
         (other.is_tensor() || (other.is_number() && (is_real(other) || !is_real(neutral))));
}

template <class OnReals, class OnDims>
Val arithmetic(std::string_view name, Val a, Val b, OnReals on_reals, OnDims on_dims) {
  if (!are_numbers(a, b)) return op(name, {a, b});
  if (is_real(a) || is_real(b)) {
    if (is_literal(a) && is_literal(b)) return on_reals(a.real(), b.real());
  } else if (const auto known = on_dims(a.symbolic(), b.symbolic()).constant()) {
    return *known;
  }
  return op(name, {countable(a), countable(b)});
}

/// Equality of things that are not tensors, where it is known.
std::optional<Val> compare_others(Val a, Val b) {
  using Kind = Val::Kind;
  const auto is_untyped = [](Val value) { return value.is_tensor() && value.type().kind == Type::Kind::unknown; };
  if ((a.is_string() && is_untyped(b)) || (b.is_string() && is_untyped(a)))
    decline("it compares a string that is known only at run time");
  if (a.is_none() || b.is_none() || a.is_string() || b.is_string()) return a.is_same(b);
  if (a.kind() == Kind::dtype || b.kind() == Kind::dtype)
    return a.kind() == b.kind() ? a.is_same(b) : a.integer() == b.integer();
  if (!a.is_list() || !b.is_list()) return std::nullopt;
  const Vals first = a.elements();
  const Vals second = b.elements();
  Val all = first.size() == second.size();
  for (std::size_t index = 0; index < first.size() && !all.is(0); ++index) all = all && first[index] == second[index];
  return all;
}

template <class OnReals>
Val comparison(std::string_view name, Val a, Val b, OnReals on_reals, std::optional<bool> (*on_dims)(Dim, Dim)) {
  if (!are_numbers(a, b)) return op(name, {a, b});
  if (is_real(a) || is_real(b)) {
    if (is_literal(a) && is_literal(b)) return on_reals(a.real(), b.real());
  } else if (const auto known = on_dims(a.symbolic(), b.symbolic())) {
    return *known;
  }
  return op(name, {countable(a), countable(b)});
}

Val truth(Val x) { return x.is_number() && x.dtype() != DType::boolean ? x != 0 : x; }

/// `decisive` is the value of one side that settles the result.
Val logical(std::string_view name, Val a, Val b, bool decisive) {
  a = truth(a);
  b = truth(b);
  for (const auto& [known, other] : {std::pair(a, b), std::pair(b, a)}) {
    if (is_literal(known) && known.boolean() != decisive) return other;
    if (is_literal(known) && other.is_number()) return known;
  }
  return op(name, {a, b});
}

bool is_never_negative(Val x) { return x.symbolic().lower_bound() >= 0 || is_unsigned(x.dtype()); }

}  // namespace

Val operator+(Val a, Val b) {
  // Adding 0 to a real turns -0 into 0, so only integers skip it.
  if (is_neutral(b, 0, a) && is_integer(a.type().dtype)) return a;
  if (is_neutral(a, 0, b) && is_integer(b.type().dtype)) return b;
  return arithmetic("Add", a, b, std::plus{}, std::plus{});
}

Val operator-(Val a, Val b) {
  return is_neutral(b, 0, a) ? countable(a) : arithmetic("Sub", a, b, std::minus{}, std::minus{});
}

Val operator*(Val a, Val b) {
  if (is_neutral(b, 1, a)) return countable(a);
  if (is_neutral(a, 1, b)) return countable(b);
  return arithmetic("Mul", a, b, std::multiplies{}, std::multiplies{});
}

Val operator/(Val a, Val b) {
  if (!are_numbers(a, b)) return is_neutral(b, 1, a) ? a : op("Div", {a, b});
  if (is_literal(a) && is_literal(b)) return a.real() / b.real();
  return op("Div", {a.to(DType::float64), b.to(DType::float64)}).as_number();
}

Val operator-(Val a) {
  if (is_literal(a)) return is_real(a) ? Val(-a.real()) : 0 - a;
  return op("Neg", {countable(a)});
}

Val operator==(Val a, Val b) {
  if (const std::optional<Val> known = compare_others(a, b)) return *known;
  return comparison("Equal", a, b, std::equal_to{}, equal);
}

Val operator!=(Val a, Val b) { return !(a == b); }
Val operator<(Val a, Val b) { return comparison("Less", a, b, std::less{}, less); }
Val operator<=(Val a, Val b) { return comparison("LessOrEqual", a, b, std::less_equal{}, less_or_equal); }
Val operator>(Val a, Val b) {
  return comparison("Greater", a, b, std::greater{}, [](Dim x, Dim y) { return less(y, x); });
}
Val operator>=(Val a, Val b) {
  return comparison("GreaterOrEqual", a, b, std::greater_equal{}, [](Dim x, Dim y) { return less_or_equal(y, x); });
}
Val operator&&(Val a, Val b) { return logical("And", a, b, false); }
Val operator||(Val a, Val b) { return logical("Or", a, b, true); }
Val operator!(Val a) { return is_literal(a) ? Val(!a.boolean()) : op("Not", {truth(a)}); }

Val floor_div(Val a, Val b) {
  if (is_real(a) || is_real(b)) {
    const Val quotient = a / b;
    return is_literal(quotient) ? Val(std::floor(quotient.real())) : op("Floor", {quotient});
  }
  if (is_literal(b, 1)) return countable(a);
  if (const auto known = floor_div(a.symbolic(), b.symbolic()).constant(); known && are_numbers(a, b)) return *known;
  // Div truncates, so what may be negative is made a multiple of `b` first.
  return op("Div", {countable(is_never_negative(a) && is_never_negative(b) ? a : a - floor_mod(a, b)), countable(b)});
}

Val ceil_div(Val a, Val b) {
  return is_never_negative(b) && !is_real(a) && !is_real(b) ? floor_div(a + (b - 1), b) : -floor_div(-a, b);
}

Val floor_mod(Val a, Val b) {
  if (is_real(a) || is_real(b)) return a - floor_div(a, b) * b;
  if (const auto known = mod(a.symbolic(), b.symbolic()).constant(); known && are_numbers(a, b)) return *known;
  return op("Mod", {countable(a), countable(b)});
}

Val minimum(Val a, Val b) {
  if (are_numbers(a, b) && !is_real(a) && !is_real(b)) {
    if (less_or_equal(a.symbolic(), b.symbolic()) == true) return a;
    if (less_or_equal(b.symbolic(), a.symbolic()) == true) return b;
  }
  return arithmetic(
      "Min", a, b, [](double x, double y) { return std::min(x, y); }, [](Dim x, Dim y) { return min(x, y); });
}

Val maximum(Val a, Val b) {
  if (are_numbers(a, b) && !is_real(a) && !is_real(b)) {
    if (less_or_equal(b.symbolic(), a.symbolic()) == true) return a;
    if (less_or_equal(a.symbolic(), b.symbolic()) == true) return b;
  }
  return arithmetic(
      "Max", a, b, [](double x, double y) { return std::max(x, y); }, [](Dim x, Dim y) { return max(x, y); });
}

Val where(Val condition, Val a, Val b) {
  condition = truth(condition);
  if (is_literal(condition)) {
    const bool is_alike =
        are_numbers(a, b) ? a.dtype() == b.dtype() : a.kind() == b.kind() && a.type().shape == b.type().shape;
    if (is_alike) return condition.boolean() ? a : b;
  }
  return op("Where", {condition, a, b});
}

}  // namespace suture

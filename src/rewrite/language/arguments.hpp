#pragma once

#include "rewrite/language/syntax.hpp"
#include "rewrite/rule.hpp"

// Pairing the arguments of an operator pattern with those of a call, and comparing constants.
namespace suture::language {

/// The argument of `call` for each child of `pattern`. Nothing if the call is of another operator, of a version that
/// means something else, or has a non-default argument that the pattern does not mention.
std::optional<Vals> arguments_for(const Expr& pattern, const Call& call);
/// Why `arguments_for` returns nothing, for --explain.
std::string why_no_arguments(const Expr& pattern, const Call& call);

/// Whether the first two arguments may change places.
bool is_commutative(const Expr& pattern, const Call& call);

bool matches_literal(const Literal& literal, Val argument, bool approximately);
/// Whether two values of a standard node's `axis` are one axis, counted from either end.
bool is_same_axis(const Node& node, Val a, Val b);

}  // namespace suture::language

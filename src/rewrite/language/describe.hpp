#pragma once

#include "rewrite/builder/val.hpp"
#include "rewrite/language/syntax.hpp"

// Text for the parts of a rule and of a graph, for --explain.
namespace suture::language {

/// As it would be written in a rule.
std::string format_as(const Expr& expr);

/// `0.5`, `[0, 1]`, or `float32[batch,3]` for what is not a small constant.
std::string describe(Val value);
/// The same, with where a tensor comes from: `the result of Relu`, `the input x`.
std::string describe_with_source(Val value);

}  // namespace suture::language

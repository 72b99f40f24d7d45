#pragma once

#include <functional>

#include "rewrite/builder/val.hpp"

// How a rule builds its replacement. Everything here adds to the graph of the current Builder, and what it gives
// has its type inferred already.
namespace suture {

struct Named {
  std::string name;
  Val value;
};
using Keywords = std::vector<Named>;

/// Builds an operator and returns its first result.
///
/// `Conv` is the ONNX operator, as opset 24 has it. A keyword is an attribute or an input, whichever the operator
/// has by that name; None leaves either out. A number takes the dtype of the tensors that share its type variable,
/// and declines if it would lose its fraction. A list of numbers becomes a 1-D tensor, and a list of tensors is
/// spread over a variadic input. Any dtype may be passed: `legalize` casts around those that the operator lacks.
///
/// `aten::add` is the PyTorch operator, with the overload that fits the arguments unless one is named. It is lowered
/// at once by the rules, so a lowering may decompose into others. So is any other name that rules exist for.
Val op(std::string_view name, const Vals& arguments, const Keywords& keywords = {});
/// The same, returning `count` results.
Vals ops(std::size_t count, std::string_view name, const Vals& arguments, const Keywords& keywords = {});

/// A list, where braces alone would not convert: `list({1, x.size(0)})`.
inline Val list(const Vals& items) { return items; }

/// Builds an If, or only one side if `condition` is known. Results that are numbers on both sides stay numbers.
Vals if_else(Val condition, const std::function<Vals()>& then_side, const std::function<Vals()>& else_side);

/// Gets the iteration's number and the carried values, and returns the next carried values, and then any values to be
/// stacked along a new first axis. It may be called more than once, as sizes that change become symbolic.
using LoopBody = std::function<Vals(Val iteration, const Vals& carried)>;
/// Builds a Loop of `count` iterations. Returns the last carried values and then the stacked ones.
Vals loop(Val count, const Vals& initial, const LoopBody& body);
/// Builds a Loop that runs while `keep_going(carried)` holds, and at most `limit` times unless that is None.
Vals loop_while(Val limit, const Vals& initial, const std::function<Val(const Vals&)>& keep_going,
                const LoopBody& body);

/// The opset that the model will be written in. Only fusions and `legalize` should ask.
int target_opset();
/// Adds a note to the report if the rule succeeds. A result that is right only under a condition needs `assume`.
void note(std::string sentence);

/// Declines unless the user has passed `--assume NAME`. `claim` completes "it is right only if", as in "no row is
/// fully masked".
void assume(std::string_view name, std::string_view claim);

// On tensors, each operator is the ONNX one: it broadcasts, does not promote, and `/` truncates integers. On two
// numbers it is Python's, gives a number, and builds nothing if both are known. Comparisons give a Val, not a bool.
Val operator+(Val a, Val b);
Val operator-(Val a, Val b);
Val operator*(Val a, Val b);
Val operator/(Val a, Val b);
Val operator-(Val a);
Val operator==(Val a, Val b);
Val operator!=(Val a, Val b);
Val operator<(Val a, Val b);
Val operator<=(Val a, Val b);
Val operator>(Val a, Val b);
Val operator>=(Val a, Val b);
Val operator&&(Val a, Val b);
Val operator||(Val a, Val b);
Val operator!(Val a);
/// Python's `//` and `%`, for integers.
Val floor_div(Val a, Val b);
Val ceil_div(Val a, Val b);
Val floor_mod(Val a, Val b);
Val minimum(Val a, Val b);
Val maximum(Val a, Val b);
Val where(Val condition, Val a, Val b);

}  // namespace suture

#pragma once

#include <functional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "rewrite/builder/promotion.hpp"
#include "rewrite/builder/val.hpp"

// The rule language as a tree; docs/reference/rules.md describes it.
namespace suture::language {

struct Function;
struct Match;

using Literal = std::variant<std::monostate, bool, std::int64_t, double, std::string, DType>;

/// A pattern or an expression.
struct Expr {
  enum class Kind : std::uint8_t {
    literal,
    variable,
    rest,  ///< `xs...`
    list,
    op,  ///< `text(children...)`
    // Patterns only
    wildcard,
    approximate,
    alternatives,
    named,  ///< `variable @ child`
    // Expressions only
    function,
    unary,
    binary,
    conditional,
    index,
    slice,
  };

  Kind kind = Kind::literal;
  /// Where it starts in the source.
  std::size_t offset = 0;
  /// The name of an operator or variable, or the sign of an arithmetic operator.
  std::string text;
  std::vector<Expr> children;
  /// Its name as an argument, if it is not given by position.
  std::string keyword;
  Literal literal;
  /// The index of a variable in `Match::values`.
  std::size_t slot = 0;
  /// Which result of an operator a pattern means.
  std::size_t result = 0;
  /// `x?`
  bool optional = false;
  /// An operator pattern that ends in `...`.
  bool open = false;
  /// A root that is written `variable @ Op(...)`.
  bool names_result = false;
  /// An operator pattern that is written `::Name`: of the default domain, but not ONNX's.
  bool is_custom = false;
  const Function* function = nullptr;
};

inline std::span<const Expr> alternatives_of(const Expr& pattern) {
  return pattern.kind == Expr::Kind::alternatives ? std::span(pattern.children) : std::span(&pattern, 1);
}

struct Clause {
  enum class Kind : std::uint8_t { guard, let, promote };

  Kind kind = Kind::guard;
  Promotion promotion = Promotion::common;
  /// The variables that it defines or casts.
  std::vector<std::size_t> slots;
  Expr value;
  /// For a guard: why the rule declines.
  std::string reason;
};

struct RuleSyntax {
  std::string name;
  /// `file:line`, and the column too if another rule starts on that line.
  std::string place;
  std::vector<Expr> roots;
  std::vector<Clause> clauses;
  std::vector<Expr> replacement;
  /// Used instead of `replacement`, for a rule whose replacement is C++ or Python code.
  std::function<Vals(const Match&)> replace;
  /// By slot.
  std::vector<std::string> variables;
  /// Whether the matched nodes move into a function, of which `replacement` is the call.
  bool outlines = false;
  bool is_shared = false;
  bool takes_complex = false;
};

}  // namespace suture::language

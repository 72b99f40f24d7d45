#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace suture {

/// An integer that may be known only at run time: a size, or an element of a shape tensor. It is a constant, or an
/// interned polynomial over symbols and opaque floordiv, mod, min and max terms. Every symbol stands for a size, and
/// so is at least 0. Copying and comparing take constant time.
class Dim {
 public:
  Dim(std::int64_t constant = 0) : constant_(constant) {}  // NOLINT(google-explicit-constructor)

  /// The same name gives the same symbol. The name is taken whole, even if it looks like an expression.
  static Dim symbol(std::string_view name);
  /// A size about which nothing is known, distinct from all others.
  static Dim fresh();
  /// An integer about which nothing is known, not even its sign, distinct from all others.
  static Dim unknown();
  /// Reads what `format_as` writes, such as `(height+1)//2`. Returns nothing for text that is not an expression.
  static std::optional<Dim> parse(std::string_view text);

  bool is_constant() const { return expression_ == nullptr; }
  std::optional<std::int64_t> constant() const { return is_constant() ? std::optional(constant_) : std::nullopt; }
  /// Whether it is one bare symbol, named or fresh.
  bool is_symbol() const;
  /// Whether it can be written down with the user's names alone: it holds nothing fresh or unknown.
  bool is_named() const;
  /// The bare symbols that it mentions.
  std::vector<Dim> symbols() const;
  /// Puts `replacement(symbol)` in place of each bare symbol.
  Dim substitute(const std::function<Dim(Dim)>& replacement) const;

  /// Bounds that hold at every size; the limits of int64 where there are none.
  std::int64_t lower_bound() const;
  std::int64_t upper_bound() const;

  /// True proves that they are equal. False proves nothing: see `equal`.
  friend bool operator==(const Dim&, const Dim&) = default;
  std::size_t hash() const;

  struct Expression;

 private:
  friend struct Expression;
  const Expression* expression_ = nullptr;
  std::int64_t constant_ = 0;
};

// Arithmetic that overflows, divides by zero or grows too large gives Dim::unknown().
Dim operator+(Dim a, Dim b);
Dim operator-(Dim a, Dim b);
Dim operator-(Dim a);
Dim operator*(Dim a, Dim b);
/// Rounds down, as Python does.
Dim floor_div(Dim a, Dim b);
Dim ceil_div(Dim a, Dim b);
/// Takes the sign of `b`, as Python does.
Dim mod(Dim a, Dim b);
Dim min(Dim a, Dim b);
Dim max(Dim a, Dim b);

// Each answers yes, no, or nothing where the answer depends on the sizes.
std::optional<bool> equal(Dim a, Dim b);
std::optional<bool> less(Dim a, Dim b);
std::optional<bool> less_or_equal(Dim a, Dim b);

/// `12`, `batch*seq`, `(height+1)//2`; `?` for one that is not named.
std::string format_as(Dim dim);

using Shape = std::vector<Dim>;

Dim element_count(const Shape& shape);
/// The sizes, if all are constant.
std::optional<std::vector<std::int64_t>> constant_sizes(const Shape& shape);

}  // namespace suture

template <>
struct std::hash<suture::Dim> {
  std::size_t operator()(const suture::Dim& dim) const { return dim.hash(); }
};

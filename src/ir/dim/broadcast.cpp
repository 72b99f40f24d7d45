#include <algorithm>

#include "ir/dim/expression.hpp"
#include "ir/dim/relations.hpp"

namespace suture {
namespace {

using Kind = Dim::Expression::Kind;

/// The result is unknown if it depends on more sizes than this, so that each broadcast takes constant time.
constexpr std::size_t max_members = 8;

bool is_never_one(Dim size) {
  const Polynomial terms = terms_of(size);
  const bool is_multiple = terms.size() == 1 && std::abs(terms.front().coefficient) > 1;
  return is_multiple || equal(size, 1) == false;
}

/// Whether `other` is 1 whenever `size` is, so that `size` is never the one that is stretched.
bool prevails(Dim size, Dim other) {
  if (size.is_symbol() && other.is_symbol()) return size == other;
  if (is_never_one(size)) return true;
  if (size.lower_bound() >= 0 && other.lower_bound() >= 1 && less_or_equal(other, size) == true) return true;
  const std::vector<Dim> symbols = size.symbols();
  if (size != element_count(symbols)) return false;
  return other.substitute([&](Dim symbol) { return std::ranges::count(symbols, symbol) > 0 ? 1 : symbol; }) == 1;
}

}  // namespace

std::vector<Dim> broadcast_members(Dim dim) {
  const Dim::Expression* expression = Dim::Expression::of(dim);
  if (!expression || expression->kind != Kind::broadcast) return {dim};
  std::vector<Dim> members = broadcast_members(expression->left);
  members.push_back(expression->right);
  return members;
}

Dim broadcast(Dim a, Dim b) {
  if (a == b || b == 1) return a;
  if (a == 1 || b.is_constant()) return b;
  if (a.is_constant()) return a;
  std::vector<Dim> members = broadcast_members(a);
  for (const Dim added : broadcast_members(b)) {
    const auto absorbs = [&](Dim member) {
      return member == added || (prevails(member, added) && !(is_plainer(added, member) && prevails(added, member)));
    };
    if (std::ranges::any_of(members, absorbs)) continue;
    std::erase_if(members, [&](Dim member) { return prevails(added, member); });
    members.push_back(added);
  }
  if (members.size() > max_members) return Dim::unknown();
  std::ranges::sort(members, sorts_before);
  Dim result = members.front();
  for (std::size_t index = 1; index < members.size(); ++index) result = opaque(Kind::broadcast, result, members[index]);
  return result;
}

}  // namespace suture

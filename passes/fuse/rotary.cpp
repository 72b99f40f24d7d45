// Rotary embedding turns pairs of a head's elements by an angle. The partners are the two halves of the head, or
// neighbours if it is interleaved.
#include <algorithm>

#include "ir/ops/traits.hpp"
#include "passes/fuse/operands.hpp"
#include "passes/fuse/rules.hpp"
#include "rewrite/builder/shaping.hpp"

namespace suture::fusion {
namespace {

enum class Pairing : std::uint8_t { halves, neighbours };

/// The first or the second partner of each pair in `whole`.
struct Partner {
  Val whole;
  Pairing pairing;
  bool is_second;
};

bool is_last_axis(Val x, Val axis) { return x.axis(axis.integer()) == x.rank() - 1; }

std::optional<Partner> as_partner(Val part) {
  Node* node = part.producer();
  if (!node || (!node->is("Slice") && !node->is("Split"))) return std::nullopt;
  const Call call = Call::of(*node);
  const Val whole = call[0];
  if (whole.rank() != 4 || !part.dim(-1).is_constant() || whole.dim(-1) != part.dim(-1) * 2) return std::nullopt;
  if (node->is("Split")) {
    if (call.output_count != 2) return std::nullopt;
    return Partner{whole, Pairing::halves, part.value().index() == 1};
  }
  if (call["axes"].integers().size() != 1 || !is_last_axis(whole, call["axes"])) return std::nullopt;
  const std::int64_t half = part.fixed_dim(-1);
  const std::int64_t start = call["starts"].integer() + (call["starts"].integer() < 0 ? 2 * half : 0);
  const std::int64_t step = call["steps"].value_or(1).integer();
  if (step == 1 && (start == 0 || start == half)) return Partner{whole, Pairing::halves, start != 0};
  if (step == 2 && (start == 0 || start == 1)) return Partner{whole, Pairing::neighbours, start != 0};
  return std::nullopt;
}

/// What `first` and `second` are the partners of.
std::optional<Partner> as_partners(Val first, Val second) {
  const std::optional<Partner> a = as_partner(first);
  const std::optional<Partner> b = as_partner(second);
  const bool fit = a && b && a->whole.is_same(b->whole) && a->pairing == b->pairing && !a->is_second && b->is_second;
  return fit ? a : std::nullopt;
}

/// Two tensors that are joined along the last axis, one after the other or in turns.
struct Joined {
  Val first;
  Val second;
  Pairing pairing;
};

/// What `x` is made from by adding a last axis of size 1, or None.
Val without_last_axis(Val x) {
  const Node* node = x.producer();
  if (!node || !has_trait(*node, trait::reshapes) || x.dim(-1) != 1) return {};
  Shape shape = x.shape();
  shape.pop_back();
  return node->input(0)->type.shape == shape ? input_of(*node, 0) : Val();
}

/// What `x` is made from by merging a last axis of size 2 into the one before it, or None.
Val as_pairs(Val x) {
  const Node* node = x.producer();
  if (!node || !has_trait(*node, trait::reshapes) || !x.dim(-1).is_constant()) return {};
  const Val pairs = input_of(*node, 0);
  return pairs.rank() >= 2 && pairs.dim(-1) == 2 && pairs.dim(-2) * 2 == x.dim(-1) ? pairs : Val();
}

std::optional<Joined> as_joined(Val x) {
  const Val pairs = as_pairs(x);
  const Val joined = pairs.value_or(x);
  const Node* node = producer_if(joined, "Concat");
  if (!node || node->inputs().size() != 2 || !is_last_axis(joined, node->attribute_or<std::int64_t>("axis", 0)))
    return std::nullopt;
  if (pairs.is_none()) return Joined{input_of(*node, 0), input_of(*node, 1), Pairing::halves};
  const Val first = without_last_axis(input_of(*node, 0));
  const Val second = without_last_axis(input_of(*node, 1));
  if (first.is_none() || second.is_none() || first.rank() != x.rank()) return std::nullopt;
  return Joined{first, second, Pairing::neighbours};
}

bool holds_equal_partners(const Tensor& table, Pairing pairing) {
  const std::string bytes = table.bytes();
  const std::size_t element = bit_width(table.dtype()) / 8;
  const std::size_t run = pairing == Pairing::halves ? element * table.shape().back() / 2 : element;
  for (std::size_t start = 0; start < bytes.size(); start += 2 * run) {
    if (bytes.compare(start, run, bytes, start + run, run) != 0) return false;
  }
  return true;
}

/// Whether the table is known to hold the same number for both partners of each pair.
bool has_equal_partners(Val table, Pairing pairing, int depth = 12) {
  if (table.rank() == 0 || table.dim(-1) == 1) return true;
  if (const Tensor* tensor = table.value().constant()) return holds_equal_partners(*tensor, pairing);
  Node* node = table.producer();
  if (!node || depth == 0) return false;
  if (const auto joined = as_joined(table)) return joined->pairing == pairing && joined->first.is_same(joined->second);
  if (const Val pairs = as_pairs(table); !pairs.is_none()) {
    const Node* repeating = pairs.producer();
    return pairing == Pairing::neighbours && repeating && (repeating->is("Expand") || repeating->is("Tile")) &&
           input_of(*repeating, 0).dim(-1) == 1;
  }
  const Call call = Call::of(*node);
  const auto inherits = [&](Val input) { return has_equal_partners(input, pairing, depth - 1); };
  if (has_trait(*node, trait::random)) return false;
  if (has_trait(*node, trait::elementwise)) return std::ranges::all_of(call.arguments, inherits);
  if (call[0].rank() == 0 || call[0].dim(-1) != table.dim(-1)) return false;
  const bool keeps_rows = has_trait(*node, trait::reshapes) || node->is("Expand") ||
                          (node->is("Gather") && !is_last_axis(call[0], call["axis"])) ||
                          (node->is("Slice") && std::ranges::count(call["steps"].integers(), -1) == 0) ||
                          (node->is("Transpose") && call["perm"].integers().at(table.rank() - 1) == table.rank() - 1);
  return keeps_rows && inherits(call[0]);
}

/// `cos` and `sin` have one number for each pair, and are broadcast against `x`, which has four axes.
Val rotated(Val x, Val cos, Val sin, Pairing pairing) {
  require_fusable(x.dtype());
  for (Val* table : {&cos, &sin}) {
    *table = with_four_axes(*table);
    if (table->dim(3) * 2 != x.dim(3)) decline("its tables have no angle for each pair");
    for (int axis = 0; axis < 3; ++axis) {
      if (x.dim(axis) == 1 && table->dim(axis) != 1) decline("its tables are larger than what they turn");
    }
  }
  const auto is_heads = [&](int axis) { return cos.dim(axis) == 1 && sin.dim(axis) == 1 && x.dim(axis).is_constant(); };
  if (!is_heads(1) && !is_heads(2)) decline("its angles are not the same for all heads");
  const std::int64_t heads_axis = is_heads(1) ? 1 : 2;
  const Ints order{0, heads_axis, 3 - heads_axis, 3};
  const Val heads = permute(x, order);
  const auto rows = [&](Val table) { return expand(squeeze(table, {heads_axis}), {heads.size(0), heads.size(2), 1}); };
  const Named interleaved{"interleaved", pairing == Pairing::neighbours ? Val(1) : Val()};
  if (!merges_freely(heads)) return permute(op("RotaryEmbedding", {heads, rows(cos), rows(sin)}, {interleaved}), order);
  const std::int64_t count = heads.fixed_dim(1);
  const Val y = op("RotaryEmbedding", {merged(heads), rows(cos), rows(sin)}, {interleaved, {"num_heads", count}});
  return permuted(split(y, count), order);
}

/// The other factor, if `product` is a Mul of `factor`. Otherwise None.
Val cofactor(Val product, Val factor) {
  const Node* node = producer_if(product, "Mul");
  for (std::size_t side = 0; node && side < 2; ++side) {
    if (input_of(*node, side).is_same(factor)) return input_of(*node, 1 - side);
  }
  return {};
}

/// What `x` is a quarter turn of, if it joins the negated second partners and the first ones.
std::optional<Partner> as_quarter_turn(Val x) {
  const std::optional<Joined> joined = x.has_rank() && x.rank() == 4 ? as_joined(x) : std::nullopt;
  const Node* negation = joined ? producer_if(joined->first, "Neg") : nullptr;
  const auto partners = negation ? as_partners(joined->second, input_of(*negation, 0)) : std::nullopt;
  return partners && partners->pairing == joined->pairing && partners->whole.shape() == x.shape() ? partners
                                                                                                  : std::nullopt;
}

/// x * cos + quarter_turn(x) * sin, with tables as wide as the head.
Results sum_of_turns(const Call& call) {
  for (std::size_t side = 0; side < 2; ++side) {
    const Node* product = producer_if(call[side], "Mul");
    for (std::size_t factor = 0; product && factor < 2; ++factor) {
      const std::optional<Partner> turned = as_quarter_turn(input_of(*product, factor));
      const Val cos = turned ? cofactor(call[1 - side], turned->whole) : Val();
      if (cos.is_none()) continue;
      const auto narrowed = [&](Val table) {
        if (table.rank() == 0 || table.dim(-1) != turned->whole.dim(-1) || !has_equal_partners(table, turned->pairing))
          decline("its tables are not known to hold the same angle for both elements of a pair");
        return turned->pairing == Pairing::halves ? slice(table, -1, 0, table.fixed_dim(-1) / 2)
                                                  : slice(table, -1, 0, {}, 2);
      };
      return rotated(turned->whole, narrowed(cos), narrowed(input_of(*product, 1 - factor)), turned->pairing);
    }
  }
  return Results::no_match();
}

/// a * cos - b * sin joined with a * sin + b * cos, where a and b are the partners.
Results joined_turns(const Call& call) {
  const Val result = Val::of(&call.node->output());
  const std::optional<Joined> joined = result.has_rank() && result.rank() == 4 ? as_joined(result) : std::nullopt;
  const Node* difference = joined ? producer_if(joined->first, "Sub") : nullptr;
  const Node* sum = joined ? producer_if(joined->second, "Add") : nullptr;
  if (!difference || !sum) return Results::no_match();
  const Node* a_cos = producer_if(input_of(*difference, 0), "Mul");
  const Node* b_sin = producer_if(input_of(*difference, 1), "Mul");
  for (std::size_t way = 0; a_cos && b_sin && way < 8; ++way) {
    const Val a = input_of(*a_cos, way % 2);
    const Val b = input_of(*b_sin, way / 2 % 2);
    const Val cos = cofactor(input_of(*difference, 0), a);
    const Val sin = cofactor(input_of(*difference, 1), b);
    const std::optional<Partner> partners = as_partners(a, b);
    if (partners && partners->pairing == joined->pairing && partners->whole.shape() == result.shape() &&
        cofactor(input_of(*sum, way / 4), a).is_same(sin) && cofactor(input_of(*sum, 1 - (way / 4)), b).is_same(cos))
      return rotated(partners->whole, cos, sin, partners->pairing);
  }
  return Results::no_match();
}

}  // namespace

std::vector<Rule> rotary_rules() {
  return {{.root = "Add", .apply = sum_of_turns, .name = "rotary_embedding"},
          {.root = "Concat", .apply = joined_turns, .name = "rotary_embedding"},
          {.root = "Reshape", .apply = joined_turns, .name = "rotary_embedding"}};
}

}  // namespace suture::fusion

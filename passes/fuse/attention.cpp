// Recognises attention by its core, a Softmax between two MatMuls, and then takes in what surrounds that: the scale,
// the repetition of shared heads, and the cache.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "ir/ops/traits.hpp"
#include "passes/fuse/operands.hpp"
#include "passes/fuse/rules.hpp"
#include "passes/fuse/scores.hpp"
#include "passes/legalize/heads.hpp"

namespace suture::fusion {
namespace {

constexpr const char* core_rule = "attention";
constexpr const char* cache_rule = "attention_cache";

/// `x` with its axes in that order, and without its constant factors, which go into `scale`.
Val unscaled(Val x, Ints order, double& scale) {
  while (const Node* node = x.producer()) {
    std::size_t side = 0;
    if (const Ints* inner = node->is("Transpose") ? node->attribute<Ints>("perm") : nullptr) {
      for (std::int64_t& axis : order) axis = inner->at(axis);
    } else if (node->is("Mul") || node->is("Div")) {
      side = node->is("Mul") && single_number(input_of(*node, 0)) ? 1 : 0;
      const std::optional<double> number = single_number(input_of(*node, 1 - side));
      if (!number || *number <= 0 || input_of(*node, side).rank() != x.rank()) break;
      scale *= node->is("Div") ? 1 / *number : *number;
    } else {
      break;
    }
    x = input_of(*node, side);
  }
  return permute(x, order);
}

/// The heads that `x` repeats, each for a group of neighbouring query heads. `x` itself if it repeats none.
Val shared_heads(Val x) {
  if (Node* picking = producer_if(x, "Gather")) {
    const Call call = Call::of(*picking);
    if (call[0].rank() != 4 || x.axis(call["axis"].integer()) != 1 || !call[1].is_constant()) return x;
    const std::int64_t count = call[0].dim(1).constant().value_or(0);
    if (count == 0 || x.fixed_dim(1) % count != 0) return x;
    Ints grouped = axes_between(0, x.fixed_dim(1));
    for (std::int64_t& head : grouped) head /= x.fixed_dim(1) / count;
    return call[1].integers() == grouped ? call[0] : x;
  }
  const Node* folding = x.producer();
  const bool is_folded = folding && has_trait(*folding, trait::reshapes);
  const Node* repeating = (is_folded ? input_of(*folding, 0) : x).producer();
  if (!repeating || (!repeating->is("Expand") && !repeating->is("Tile"))) return x;
  const Val one = input_of(*repeating, 0);
  const Val many = Val::of(&repeating->output());
  // The copies lie along the last axis before the length.
  if (one.rank() != many.rank() || one.rank() < 4 || one.rank() > 5 || one.dim(-3) != 1) return x;
  for (const std::int64_t axis : {0, -2, -1}) {
    if (one.dim(axis) != x.dim(axis) || many.dim(axis) != x.dim(axis)) return x;
  }
  if (one.rank() == 4) return one;
  if (one.dim(1) != many.dim(1)) return x;
  const Node* lifting = one.producer();
  const Shape shape{one.dim(0), one.dim(1), one.dim(3), one.dim(4)};
  const bool is_lifted = lifting && has_trait(*lifting, trait::reshapes) && lifting->input(0)->type.shape == shape;
  return is_lifted ? input_of(*lifting, 0) : squeeze(one, {2});
}

/// The Concat that appends new keys or values to earlier ones, or null.
Node* cache_update(Val x) {
  Node* node = producer_if(x, "Concat");
  return node && node->inputs().size() == 2 && x.axis(node->attribute_or<std::int64_t>("axis", 0)) == 2 ? node
                                                                                                        : nullptr;
}

/// It is read from before the cache's update, which the fused node may come to compute.
Val length_of(Val keys) {
  const Node* update = cache_update(keys);
  return update ? input_of(*update, 0).size(2) + input_of(*update, 1).size(2) : keys.size(2);
}

/// For operands of three axes: the number of heads that were folded into the batch, or else 1.
std::int64_t folded_heads(Val query) {
  const Node* folding = query.producer();
  if (!folding || !has_trait(*folding, trait::reshapes)) return 1;
  const Val source = input_of(*folding, 0);
  if (source.rank() != 4 || source.dim(2) != query.dim(1) || source.dim(3) != query.dim(2)) return 1;
  return source.dim(1).constant().value_or(1);
}

/// Whether two sizes that inference cannot prove equal are so for several values of their symbols.
bool agree_on_samples(Dim a, Dim b) {
  std::vector<Dim> symbols = a.symbols();
  std::ranges::copy(b.symbols(), std::back_inserter(symbols));
  return std::ranges::all_of(Ints{640, 1013, 4099, 5040, 7001}, [&](std::int64_t first) {
    const auto sample = [&](Dim symbol) { return Dim(first + (std::ranges::find(symbols, symbol) - symbols.begin())); };
    return a.substitute(sample).is_constant() && a.substitute(sample) == b.substitute(sample);
  });
}

/// In `x.view(batch, length, -1, size)`, inference finds the number of heads only if it can prove that `x` has that
/// length, and after convolutions it often cannot. The Reshape that is built here fails at run time if `x` has not.
Val with_constant_heads(Val heads) {
  const Val by_tokens = permuted(heads, {0, 2, 1, 3});
  const Node* splitting = producer_if(by_tokens, "Reshape");
  const Val x = splitting ? input_of(*splitting, 0) : Val();
  if (x.is_none() || x.rank() != 3 || !x.dim(2).is_constant() || heads.dim(3).constant() < 1) return heads;
  if (!agree_on_samples(x.dim(0), heads.dim(0)) || !agree_on_samples(x.dim(1), heads.dim(2))) return heads;
  const std::int64_t size = heads.fixed_dim(3);
  return x.fixed_dim(2) % size == 0 ? transpose(reshaped(by_tokens, {0, 0, x.fixed_dim(2) / size, size}), 1, 2) : heads;
}

struct Operands {
  Val query;
  Val key;
  Val value;

  void unfold(std::optional<std::int64_t> heads_of_scores) {
    const bool agree = query.dim(0) == key.dim(0) && key.dim(0) == value.dim(0);
    const std::int64_t heads = heads_of_scores.value_or(agree ? folded_heads(query) : 1);
    if (heads != 1 && !agree) decline("its queries, keys and values are not known to have the same batch size");
    for (Val* operand : {&query, &key, &value}) *operand = unfolded(*operand, heads);
  }

  void share_heads() {
    for (Val* operand : {&query, &key, &value}) {
      if (!operand->dim(1).is_constant()) *operand = with_constant_heads(*operand);
      if (operand->dim(1).constant() < 1 || operand->dim(3).constant() < 1)
        decline("the number or the size of its heads is not constant");
    }
    const Val keys = shared_heads(key);
    const Val values = shared_heads(value);
    if (keys.dim(1) == values.dim(1)) {
      key = keys;
      value = values;
    }
    if (key.dim(1) != value.dim(1) || query.fixed_dim(1) % key.fixed_dim(1) != 0)
      decline("its queries, keys and values have numbers of heads that do not form groups");
  }

  /// MatMul broadcasts a batch of 1, and the attention operators do not.
  void match_batches() {
    if (query.dim(0) == key.dim(0) && key.dim(0) == value.dim(0)) return;
    query = expand(expand(query, {key.size(0), 1, 1, 1}), {value.size(0), 1, 1, 1});
    for (Val* operand : {&key, &value}) *operand = expand(*operand, {query.size(0), 1, 1, 1});
  }
};

Results attention(const Call& call) {
  const std::optional<ScorePath> path = ScorePath::ending_at(*call.node, call[0]);
  if (!path) return Results::no_match();
  const DType dtype = path->dtype();
  require_fusable(dtype);
  const Val left = input_of(path->product(), 0);
  const Val right = input_of(path->product(), 1);
  const int rank = left.rank();
  if ((rank != 3 && rank != 4) || right.rank() != rank || call[0].rank() != rank || call[1].rank() != rank)
    decline("its queries, keys and values do not all have three axes, or all four");

  double scale = 1;
  Operands operands{.query = unscaled(left, axes_between(0, rank), scale),
                    .key = unscaled(right, rank == 3 ? Ints{0, 2, 1} : Ints{0, 1, 3, 2}, scale),
                    .value = call[1]};
  auto& [query, key, value] = operands;
  if (rank == 3) operands.unfold(path->heads());
  operands.share_heads();
  operands.match_batches();
  const auto [factor, bias] = path->affine(query);
  scale *= factor;
  if (!std::isnormal(static_cast<float>(scale))) decline(fmt::format("its scale is {}", scale));

  // ONNX Runtime broadcasts a mask along the batch and the heads only.
  const Val mask = bias.is_none() ? bias : expand(bias, {query.size(2), length_of(key)});
  Val y = op("Attention", {query.to(dtype), key.to(dtype), value.to(dtype), mask}, {{"scale", scale}});
  if (path->clears_hidden_rows() && !bias.is_none())
    y = where(reduce("ReduceMax", bias, {3}, true) == minus_infinity, 0, y);
  if (rank == 3) y = y.dim(1) == 1 ? squeeze(y, {1}) : reshape(y, {y.size(0) * y.size(1), y.size(2), y.size(3)});
  return y.to(call[1].dtype());
}

Results attention_cache(const Call& call) {
  if (!is_canonical_attention(*call.node) || !call["past_key"].is_none()) return Results::no_match();
  Node* keys = cache_update(call["K"]);
  Node* values = cache_update(call["V"]);
  if (!keys || !values || keys == values) return Results::no_match();
  if (&keys->graph() != &call.node->graph() || &values->graph() != &call.node->graph()) return Results::no_match();
  // Where the two caches have sizes of different names, the new parts still show that they are equally long.
  if (input_of(*keys, 1).dim(2) != input_of(*values, 1).dim(2)) return Results::no_match();
  const Vals inputs{call["Q"],         input_of(*keys, 1), input_of(*values, 1),
                    call["attn_mask"], input_of(*keys, 0), input_of(*values, 0)};
  Results results = Results::of(ops(3, "Attention", inputs, {{"scale", call["scale"]}}));
  results.other_roots = {keys, values};
  return results;
}

}  // namespace

bool is_canonical_attention(const Node& node) {
  return node.is("Attention") && node.origin && (node.origin->rule == core_rule || node.origin->rule == cache_rule);
}

std::vector<Rule> attention_rules() {
  return {{.root = "MatMul", .apply = attention, .name = core_rule},
          {.root = "Attention", .apply = attention_cache, .name = cache_rule}};
}

}  // namespace suture::fusion

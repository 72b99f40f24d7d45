// Attention operators can split [batch, length, heads * size] into heads by themselves, which saves the Transposes.
#include <algorithm>

#include "passes/fuse/operands.hpp"
#include "passes/fuse/rules.hpp"
#include "passes/simplify/operators.hpp"
#include "rewrite/builder/shaping.hpp"

namespace suture::fusion {
namespace {

Results merged_heads(const Call& call) {
  if (!is_canonical_attention(*call.node) || !merges_freely(call["K"]) || !merges_freely(call["V"]))
    return Results::no_match();
  const std::int64_t heads = call["Q"].fixed_dim(1);
  const Vals inputs{merged(call["Q"]), merged(call["K"]), merged(call["V"]),
                    call["attn_mask"], call["past_key"],  call["past_value"]};
  Vals results = ops(call.output_count, "Attention", inputs,
                     {{"scale", call["scale"]}, {"q_num_heads", heads}, {"kv_num_heads", call["K"].fixed_dim(1)}});
  results[0] = split(results[0], heads);
  return Results::of(results);
}

/// Whether `x` is what a fused attention gives, split into heads for a single reader.
bool is_split_result(Val x) {
  if (!producer_if(x, "Transpose") || x.value().uses().size() > 1) return false;
  const Node* source = x.producer();
  while (source && (source->is("Transpose") || source->is("Reshape"))) source = source->input(0)->producer();
  const bool is_attention =
      source && (source->is("Attention") || source->is("com.microsoft::MultiHeadAttention") || source->is("If"));
  return is_attention && x.rank() == 4 && merges_freely(x);
}

/// A node that treats all elements of a head alike, as the one that clears fully masked rows does, can come before the
/// Transpose of attention's result. That then meets the Transpose which follows, and both go.
Results rows_before_heads(const Call& call) {
  const auto heads = std::ranges::find_if(call.arguments, is_split_result);
  if (heads == call.arguments.end()) return Results::no_match();
  Vals others = call.arguments;
  others.erase(others.begin() + (heads - call.arguments.begin()));
  if (!std::ranges::all_of(others, [](Val x) { return x.rank() == 0 || (x.rank() <= 4 && x.dim(-1) == 1); }))
    return Results::no_match();
  const bool is_per_head = std::ranges::any_of(others, [](Val x) { return x.rank() >= 3 && x.dim(-3) != 1; });
  const auto moved = [&](const Val& x) {
    if (x.rank() == 0) return x;
    if (is_per_head) return permuted(with_four_axes(x), {0, 2, 1, 3});
    return &x == &*heads ? merged(x) : squeeze(with_four_axes(x), {1});
  };
  std::vector<Value*> inputs;
  for (const Val& operand : call.arguments) inputs.push_back(&moved(operand).value());
  const Val y = simplification::rebuilt(*call.node, inputs);
  return is_per_head ? transpose(y, 1, 2) : split(y, heads->fixed_dim(1));
}

}  // namespace

std::vector<Rule> layout_rules() {
  std::vector<Rule> rules = simplification::rules_for({"Where", "Mul"}, "rows_before_heads", rows_before_heads);
  rules.push_back({.root = "Attention", .apply = merged_heads, .name = "standard_attention"});
  return rules;
}

}  // namespace suture::fusion

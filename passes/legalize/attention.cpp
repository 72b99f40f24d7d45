// Attention and RotaryEmbedding for opsets before 23.

#include "passes/legalize/heads.hpp"
#include "passes/legalize/masks.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

Val masked(Val scores, const Call& call) {
  const Val keys = scores.size(3);
  Val seen;
  const auto restrict_to = [&](Val allowed) { seen = seen.is_none() ? allowed : seen && allowed; };
  if (Val mask = call["attn_mask"]; !mask.is_none()) {
    if (mask.dtype() != DType::boolean) mask = mask.to(scores.dtype());
    if (call.signature->since_version >= 24) mask = padded_mask(mask, keys);
    if (mask.dtype() == DType::boolean) {
      restrict_to(mask);
    } else {
      scores = scores + mask;
    }
  }
  if (call["is_causal"].is(1)) {
    const Val past = call["past_key"].is_none() ? Val(0) : call["past_key"].size(2);
    restrict_to(arange(keys) < unsqueeze(arange(scores.size(2)), {1}) + (past + 1));
  }
  if (const Val lengths = call["nonpad_kv_seqlen"]; !lengths.is_none()) {
    restrict_to(arange(keys) < unsqueeze(lengths, {1, 2, 3}));
  }
  return seen.is_none() ? scores : where(seen, scores, minus_infinity);
}

/// A query that may see no key gives zeros.
Val weights_of(Val scores, const Call& call) {
  const Val weights = op("Softmax", {scores}, {{"axis", -1}});
  if (call["attn_mask"].is_none() && call["nonpad_kv_seqlen"].is_none()) return weights;
  return where(any_visible(scores), weights, 0);
}

Results attention(const Call& call) {
  const DType dtype = call["Q"].dtype();
  const auto with_past = [&](const char* past, const char* current) {
    const Val heads = split_heads(call[current], call["kv_num_heads"]);
    return call[past].is_none() ? heads : concat({call[past], heads}, 2);
  };
  const Val query = split_heads(call["Q"], call["q_num_heads"]);
  const Val key = with_past("past_key", "K");
  const Val value = with_past("past_value", "V");

  Vals stages{scaled_products(query, key, call["scale"])};
  stages.push_back(capped(stages.back(), call["softcap"]));
  const DType precision = dtype_from_onnx(call["softmax_precision"].value_or(0).integer()).value_or(DType::undefined);
  stages.push_back(masked(stages.back(), call));
  stages.push_back(weights_of(stages.back().to(is_floating(precision) ? precision : dtype), call).to(dtype));

  const Val y = op("MatMul", {stages.back(), for_each_head(value, query).to(dtype)});
  Vals results{call["Q"].rank() == 3 ? merge_heads(y) : y, key, value,
               stages.at(call["qk_matmul_output_mode"].integer())};
  results.resize(call.output_count);
  return Results::of(results);
}

Results rotary_embedding(const Call& call) {
  const Val x = split_heads(call["X"], call["num_heads"]);
  const Val width = call["rotary_embedding_dim"].is(0) ? x.size(3) : call["rotary_embedding_dim"];
  const Val half = floor_div(width, 2);
  const auto table = [&](const char* name) {
    const Val positions = call["position_ids"];
    return unsqueeze(slice(positions.is_none() ? call[name] : gather(call[name], 0, positions), -1, 0, half), {1});
  };
  const Val cos = table("cos_cache");
  const Val sin = table("sin_cache");
  const bool is_interleaved = call["interleaved"].is(1);
  const Val first = is_interleaved ? slice(x, 3, 0, width, 2) : slice(x, 3, 0, half);
  const Val second = is_interleaved ? slice(x, 3, 1, width, 2) : slice(x, 3, half, width);
  const Vals turned{(first * cos) - (second * sin), (first * sin) + (second * cos)};
  Val y = is_interleaved ? reshape(stack(turned, 4), joined({sublist(x.sizes(), 0, 3), {width}})) : concat(turned, 3);
  if (width.symbolic() != x.dim(3)) y = concat({y, slice(x, 3, width, {})}, 3);
  return call["X"].rank() == 3 ? merge_heads(y) : y;
}

const BuiltInRules rules{Phase::legalize, {{"Attention", attention}, {"RotaryEmbedding", rotary_embedding}}};

}  // namespace
}  // namespace suture

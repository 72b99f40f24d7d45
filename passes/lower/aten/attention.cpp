// Attention as MatMul and Softmax, and the fused transformer layers of PyTorch's fast path.
#include <cmath>

#include "passes/legalize/heads.hpp"
#include "passes/legalize/masks.hpp"
#include "rewrite/builder/bounds.hpp"
#include "rewrite/builder/promotion.hpp"
#include "rewrite/builder/shaping.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

/// What is added to the scores to hide the keys that are not `visible`.
Val bias_from(Val visible, DType dtype) { return where(visible, Val(0).to(dtype), Val(minus_infinity).to(dtype)); }

/// Query `i` sees the keys up to `i + lead`.
Val causal_mask(Val queries, Val keys, Val lead) { return unsqueeze(arange(queries) + lead, {1}) >= arange(keys); }

/// The scaled products of queries and keys. They may pass the range of float16, so they are float32 at least.
Val attention_scores(Val query, Val key, Val scale = {}) {
  const DType dtype = compute_dtype(query.dtype());
  if (scale.is_none()) {
    const Val depth = query.size(-1);
    scale = depth.is_constant() ? Val(1 / std::sqrt(depth.real())) : 1 / op("Sqrt", {depth.to(dtype)});
  }
  return op("MatMul", {query.to(dtype), transpose(key, -1, -2).to(dtype)}) * scale;
}

Val softmax(Val scores) { return op("Softmax", {scores}, {{"axis", -1}}); }

/// Repeats each head of keys or values for the group of query heads that shares it.
Val share_heads(Val x, Val query) {
  if (x.dim(-3) == query.dim(-3) || x.size(-3).is(1)) return x;
  const Val repeated = expand(unsqueeze(x, {-3}), {floor_div(query.size(-3), x.size(-3)), 1, 1});
  return reshape(repeated, joined({sublist(x.sizes(), 0, -3), {query.size(-3), x.size(-2), x.size(-1)}}));
}

/// The operator that users call, and each of its backends.
Results scaled_dot_product_attention(const Call& call) {
  const Val query = call["query"];
  Val key = call["key"];
  Val value = call["value"];
  // The backends have no such flag, and always take grouped heads.
  if (call["enable_gqa"].value_or(true).boolean()) {
    key = share_heads(key, query);
    value = share_heads(value, query);
  }
  if (!call["dropout_mask"].is_none()) decline("it is given a dropout mask");

  const Val scores = attention_scores(query, key, call["scale"]);
  const DType dtype = scores.dtype();
  const Val mask = call["attn_mask"].value_or(call["attn_bias"]);
  const bool is_bool = !mask.is_none() && mask.dtype() == DType::boolean;
  Val visible = is_bool ? mask : Val();
  if (call["is_causal"].boolean()) {
    const bool aligns_ends = call.is("aten::_scaled_dot_product_flash_attention");
    const Val causal = causal_mask(query.size(-2), key.size(-2), aligns_ends ? key.size(-2) - query.size(-2) : Val(0));
    visible = is_bool ? mask && causal : causal;
  }
  Val bias = visible.is_none() ? Val() : bias_from(visible, dtype);
  const bool is_additive = !mask.is_none() && !is_bool;
  if (is_additive) bias = bias.is_none() ? mask.to(dtype) : mask.to(dtype) + bias;

  Val weights = softmax(bias.is_none() ? scores : scores + bias).to(value.dtype());
  if (!call["dropout_p"].is(0)) weights = op("aten::dropout", {weights, call["dropout_p"], true});
  Val result = op("MatMul", {weights, value});
  if (!bias.is_none() && lower_bound_of_first_column(bias) == minus_infinity) {
    const Val sees_a_key = any_visible(is_additive ? bias : visible);
    result = where(sees_a_key, result, 0);
    weights = where(sees_a_key, weights, 0);
  }
  if (call.is("aten::_scaled_dot_product_attention_math")) return {result, weights};
  return result;
}

Val linear(Val x, Val weight, Val bias) { return op("aten::linear", {x, weight, bias}); }

/// Which keys a fused layer may see, to broadcast against [batch, heads, queries, keys]. Whatever the dtype of its
/// mask, an element that is not zero hides a key.
Val visible_keys(const Call& call) {
  const Val mask = call["mask"];
  if (mask.is_none()) return {};
  const Val visible = !mask.to(DType::boolean);
  const bool is_padding = mask.rank() == 2 && !call["mask_type"].is(0);
  return is_padding ? unsqueeze(visible, {1, 2}) : visible;
}

/// Returns the projected result, and the weights of each head.
Vals multi_head_attention(const Vals& query_key_value, Val heads, Val visible, const Call& call) {
  const Val width = call["embed_dim"];
  Vals projected;
  for (std::int64_t part = 0; part < 3; ++part) {
    const auto rows = [&](Val packed) { return slice(packed, 0, width * part, width * (part + 1)); };
    projected.push_back(
        split_heads(linear(query_key_value[part], rows(call["qkv_weight"]), rows(call["qkv_bias"])), heads));
  }
  Val scores = attention_scores(projected[0], projected[1]);
  if (!visible.is_none()) scores = scores + bias_from(visible, scores.dtype());
  const Val weights = softmax(scores).to(projected[2].dtype());
  return {linear(merge_heads(op("MatMul", {weights, projected[2]})), call["proj_weight"], call["proj_bias"]), weights};
}

Results native_multi_head_attention(const Call& call) {
  const Vals results =
      multi_head_attention({call["query"], call["key"], call["value"]}, call["num_head"], visible_keys(call), call);
  if (!call["need_weights"].boolean()) return {results[0], Val()};
  return {results[0], call["average_attn_weights"].boolean() ? reduce("ReduceMean", results[1], {1}) : results[1]};
}

Val encoder_layer(Val x, Val visible, const Call& call) {
  const auto norm = [&](Val y, const std::string& which) {
    return op("aten::layer_norm",
              {y, list({call["embed_dim"]}), call["norm_weight_" + which], call["norm_bias_" + which], call["eps"]});
  };
  const auto attend = [&](Val y) { return multi_head_attention({y, y, y}, call["num_heads"], visible, call)[0]; };
  const auto feed_forward = [&](Val y) {
    const Val hidden = linear(y, call["ffn_weight_1"], call["ffn_bias_1"]);
    const Val active = op(call["use_gelu"].boolean() ? "aten::gelu" : "aten::relu", {hidden});
    return linear(active, call["ffn_weight_2"], call["ffn_bias_2"]);
  };
  if (call["norm_first"].boolean()) {
    x = x + attend(norm(x, "1"));
    return x + feed_forward(norm(x, "2"));
  }
  x = norm(x + attend(x), "1");
  return norm(x + feed_forward(x), "2");
}

// nn.TransformerEncoder turns a padded batch into a nested tensor and back. Here the batch stays padded, in a record
// beside the mask of its real tokens.
constexpr const char* nested = "nested tensor";

Vals padded_and_mask(Val x) {
  if (!x.is_record(nested)) decline("only the nested tensors of nn.TransformerEncoder are supported");
  return x.elements();
}

Results nested_tensor_from_mask(const Call& call) { return Val::record(nested, {call["t"], call["mask"]}); }

Results transformer_encoder_layer(const Call& call) {
  if (call["src"].is_tensor()) return encoder_layer(call["src"], visible_keys(call), call);
  const Vals parts = padded_and_mask(call["src"]);
  return Val::record(nested, {encoder_layer(parts[0], unsqueeze(parts[1], {1, 2}), call), parts[1]});
}

Results question_to_nested_tensor(const Call& call) {
  const Val x = call[std::size_t{0}];
  if (!x.is_record(nested)) return Results::no_match();
  if (call.is("aten::dim")) return Val(x.elements()[0].rank());
  if (call.is("prim::dtype")) return Val(x.elements()[0].dtype());
  return Results::no_match();
}

/// The record holds any mask, so the model may always take its nested path.
Results mask_is_left_aligned(const Call& /*call*/) { return Val(true); }

Results to_padded_tensor(const Call& call) {
  const Vals parts = padded_and_mask(call["self"]);
  const Val padded = parts[0];
  const Val real = parts[1].to(DType::int32);
  // With a real token after padding, PyTorch would have made no nested tensor, and so would fill in nothing.
  const Val rises = (slice(real, 1, 1, {}) > slice(real, 1, {}, -1)).to(DType::int32);
  const Val filled = where(unsqueeze(parts[1] || reduce("ReduceSum", rises, {0, 1}) > 0, {2}), padded, call["padding"]);
  if (call["output_size"].is_none()) {
    return slice(filled, 1, 0, reduce("ReduceMax", reduce("ReduceSum", real, {1}), {0}).as_number());
  }
  const Vals sizes = call["output_size"].elements();
  for (int axis = 0; axis < padded.rank(); ++axis) {
    if (sizes.at(axis).symbolic() != padded.dim(axis)) decline("it pads to another size than the batch had");
  }
  return filled;
}

const BuiltInRules rules{Phase::lower,
                         {{"aten::scaled_dot_product_attention", scaled_dot_product_attention},
                          {"aten::_scaled_dot_product_attention_math", scaled_dot_product_attention},
                          {"aten::_scaled_dot_product_flash_attention_for_cpu", scaled_dot_product_attention},
                          {"aten::_scaled_dot_product_flash_attention.default", scaled_dot_product_attention},
                          {"aten::_scaled_dot_product_efficient_attention", scaled_dot_product_attention},
                          {"aten::_scaled_dot_product_cudnn_attention", scaled_dot_product_attention},
                          {"aten::_native_multi_head_attention", native_multi_head_attention},
                          {"aten::_transformer_encoder_layer_fwd", transformer_encoder_layer, Rule::Takes::anything},
                          {"aten::_nested_tensor_from_mask", nested_tensor_from_mask},
                          {"aten::_nested_tensor_from_mask_left_aligned", mask_is_left_aligned},
                          {"aten::to_padded_tensor", to_padded_tensor, Rule::Takes::anything},
                          {"*", question_to_nested_tensor, Rule::Takes::anything, "nested tensors"}}};

}  // namespace
}  // namespace suture

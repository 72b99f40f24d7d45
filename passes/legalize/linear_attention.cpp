// The two operators of opset 27 that carry a state of fixed size from one call to the next.

#include <fmt/format.h>

#include "passes/legalize/heads.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

Results causal_conv_with_state(const Call& call) {
  const Val x = call["input"];
  const std::int64_t channels = call["weight"].fixed_dim(0);
  const std::int64_t reach = call["weight"].fixed_dim(2) - 1;
  const Val past = call["past_state"];
  const Val padded = past.is_none() ? op("Pad", {x, Ints{0, 0, reach, 0, 0, 0}}) : concat({past, x}, 2);
  const Val y = op("Conv", {padded, call["weight"], call["bias"]}, {{"group", channels}});
  const std::string& activation = call["activation"].text();
  if (activation != "none" && activation != "silu" && activation != "swish") decline("its activation is unknown");
  return {activation == "none" ? y : op("Swish", {y}), slice(padded, 2, x.size(2), {})};
}

/// A Loop over the tokens, in float32. The state is [batch, heads, key size, value size].
Results linear_attention(const Call& call) {
  const std::string& rule = call["update_rule"].text();
  const bool decays = rule == "gated" || rule == "gated_delta";
  const bool corrects = rule == "delta" || rule == "gated_delta";
  if (!decays && !corrects && rule != "linear") decline("its update_rule is unknown");
  if (decays == call["decay"].is_none() || corrects == call["beta"].is_none())
    decline(fmt::format("its inputs do not fit the update_rule {}", rule));

  const Val input = call["query"];
  const Val batch = input.size(0);
  const Val length = input.size(1);
  const Val heads = call["kv_num_heads"];
  const Val group = floor_div(call["q_num_heads"], heads);
  const Val key_size = floor_div(call["key"].size(2), heads);
  const Val value_size = floor_div(call["value"].size(2), heads);
  const auto matrices = [&](std::string_view name, Val count, Val rows, Val columns) {
    return reshape(call[name].to(DType::float32), {batch, length, count, rows, columns});
  };
  const Val scale = call["scale"].is(0) ? 1 / op("Sqrt", {key_size.to(DType::float32)}) : call["scale"];
  const Val queries = matrices("query", heads, group, key_size) * scale;
  const Val keys = matrices("key", heads, 1, key_size);
  const Val values = matrices("value", heads, 1, value_size);
  const Val decay = decays ? op("Exp", {matrices("decay", heads, floor_div(call["decay"].size(2), heads), 1)}) : Val();
  const Val rates = corrects ? matrices("beta", call["beta"].size(2), 1, 1) : Val();

  const Val past = call["past_state"];
  const Vals state_sizes{batch, heads, key_size, value_size};
  const Val first = past.is_none() ? full(state_sizes, 0, DType::float32) : past.to(DType::float32);
  const Vals results = loop(length, {first}, [&](Val token, const Vals& carried) {
    const auto now = [&](Val all) { return gather(all, 1, token); };
    const Val key = now(keys);
    const Val kept = decays ? carried[0] * now(decay) : carried[0];
    const Val written = corrects ? (now(values) - op("MatMul", {key, kept})) * now(rates) : now(values);
    const Val state = kept + (transpose(key, 2, 3) * written);
    return Vals{state, op("MatMul", {now(queries), state})};
  });
  const Val y = transpose(reshape(results[1], {length, batch, heads * group * value_size}), 0, 1);
  return {y.to(input.dtype()), results[0].assume_shape(state_sizes).to(past.value_or(input).dtype())};
}

const BuiltInRules rules{Phase::legalize,
                         {{"CausalConvWithState", causal_conv_with_state}, {"LinearAttention", linear_attention}}};

}  // namespace
}  // namespace suture

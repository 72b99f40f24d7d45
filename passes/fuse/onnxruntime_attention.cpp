// Canonical attention as ONNX Runtime's own operators. MultiHeadAttention is right for every mask. GroupQueryAttention
// is faster on a prompt, but its mask is always causal and it refuses a batch that continues a cache by several tokens,
// so it runs only where the model has seen, at run time, that neither matters.
#include <array>

#include "passes/fuse/operands.hpp"
#include "passes/fuse/rules.hpp"
#include "rewrite/builder/shaping.hpp"

namespace suture::fusion {
namespace {

/// A canonical Attention node, with its queries as [batch, length, heads * size].
struct Attention {
  explicit Attention(const Call& node)
      : call(node),
        heads(node["Q"].fixed_dim(1)),
        kv_heads(node["K"].fixed_dim(1)),
        query(merged(node["Q"])),
        key(node["K"]),
        value(node["V"]),
        mask(node["attn_mask"]) {
    // Keys that are stored by heads, as those of an encoder are between the steps of a decoder, are passed as they are.
    if (!has_cache() && (!merges_freely(key) || !merges_freely(value))) return;
    key = merged(key);
    value = merged(value);
  }

  bool has_cache() const { return !call["past_key"].is_none(); }

  /// The types of the results, for the given queries.
  std::vector<Type> types(Val queries, std::int64_t count) const {
    std::vector<Type> found;
    for (const Value* output : call.node->outputs()) found.push_back(output->type);
    found[0].shape = {queries.dim(0), queries.dim(1), call["V"].dim(3) * count};
    return found;
  }

  Results finished(Vals results) const {
    results[0] = split(results[0], heads);
    return Results::of(results);
  }

  const Call& call;
  std::int64_t heads;
  std::int64_t kv_heads;
  Val query;
  Val key;
  Val value;
  Val mask;
};

Vals multi_head(const Attention& attention, Val query, Val mask) {
  const Call& call = attention.call;
  return vendor_op(
      "MultiHeadAttention", {query, attention.key, attention.value, {}, {}, mask, call["past_key"], call["past_value"]},
      {{"num_heads", attention.kv_heads}, {"scale", call["scale"]}}, attention.types(query, attention.kv_heads));
}

/// The query heads of a group become further queries of one head. The keys and values are then neither copied nor read
/// once for each of them. The constructor builds what all layers can share, and so must stay outside an If.
class StackedGroups {
 public:
  explicit StackedGroups(const Attention& attention)
      : attention_(attention), group_(attention.heads / attention.kv_heads), mask_(attention.mask) {
    const Val query = attention.query;
    const Val sizes = list({query.size(0), group_, query.size(1), attention.kv_heads, attention.call["V"].size(3)});
    result_shape_ = sizes.to(DType::int64);
    if (mask_.is_none()) return;
    mask_ = mask_.dim(1) == 1 ? concat(Vals(group_, mask_), 2) : reshaped(mask_, {0, attention.kv_heads, -1, 0});
  }

  Vals attend() const {
    const std::int64_t kv_heads = attention_.kv_heads;
    const std::int64_t size = attention_.call["Q"].fixed_dim(3);
    const Val stacked = permute(reshaped(attention_.query, {0, 0, kv_heads, group_, size}), {0, 3, 1, 2, 4});
    Vals results = multi_head(attention_, reshaped(stacked, {0, -1, kv_heads * size}), mask_);
    const Val y = permute(op("Reshape", {results[0], result_shape_}), {0, 2, 3, 1, 4});
    results[0] = reshaped(y, {0, 0, attention_.heads * y.fixed_dim(4)});
    return results;
  }

 private:
  const Attention& attention_;
  std::int64_t group_;
  Val mask_;
  Val result_shape_;
};

/// Whether the mask is square, and hides just the later keys from each query.
Val is_plainly_causal(Val mask) {
  const Val hidden = Val(absorbing).to(mask.dtype());
  const Val causal = where(unsqueeze(arange(mask.size(2)), {1}) < arange(mask.size(3)), hidden, 0);
  const Val differences = op("Abs", {maximum(mask, hidden) - causal});
  return reduce("ReduceSum", differences, {0, 1, 2, 3}) == 0 && (mask.size(2) == mask.size(3)).as_tensor();
}

/// Causal attention over one unpadded prompt, in parts. The kernel multiplies each query with every key that it is
/// given, so an early part saves the work on all later keys. The constructor builds what all layers can share.
class PromptInParts {
 public:
  static constexpr int parts = 4;
  static constexpr int least_length = 2 * parts;

  explicit PromptInParts(const Attention& attention) : attention_(attention) {
    const Val length = attention.query.size(1);
    Vals lengths;
    for (int part = 1; part <= parts; ++part) {
      const Val usual = floor_div(length, parts);
      const Val end = part < parts ? usual * part : length;
      lengths.push_back(end - (usual * (part - 1)));
      ends_.push_back(end.to(DType::int32));
      last_positions_.push_back(unsqueeze(ends_.back() - 1, {0}));
    }
    shape_ = list(attention.query.sizes()).to(DType::int64);
    // The parts fill a cache of the final length, because ONNX Runtime infers that the operator keeps a cache's shape.
    const Val keys = attention.call["K"];
    blank_cache_ = full({attention.query.size(0), keys.size(1), length, keys.size(3)}, 0, DType::float32);
    lengths_ = list(lengths).to(DType::int64);
  }

  Vals attend() const {
    const auto cut = [&](Val x) { return ops(parts, "Split", {x, lengths_}, {{"axis", 1}}); };
    const Vals queries = cut(attention_.query);
    const Vals keys = cut(attention_.key);
    const Vals values = cut(attention_.value);
    const Keywords attributes{
        {"num_heads", attention_.heads}, {"kv_num_heads", attention_.kv_heads}, {"scale", attention_.call["scale"]}};
    Vals results{{}, blank_cache_, blank_cache_};
    Vals pieces;
    for (int part = 0; part < parts; ++part) {
      const Vals inputs{queries[part],         keys[part], values[part], results[1], results[2],
                        last_positions_[part], ends_[part]};
      results = vendor_op("GroupQueryAttention", inputs, attributes, attention_.types(queries[part], attention_.heads));
      pieces.push_back(results[0]);
    }
    // Inference does not find that the lengths add up.
    results[0] = op("Reshape", {concat(pieces, 1), shape_});
    return results;
  }

 private:
  const Attention& attention_;
  Val lengths_;
  Val shape_;
  Val blank_cache_;
  Vals ends_;
  Vals last_positions_;
};

Results prompt_attention(const Call& call) {
  if (!is_canonical_attention(*call.node) || call["past_key"].is_none()) return Results::no_match();
  const Val query = call["Q"];
  const Val mask = call["attn_mask"];
  const bool fits_kernel = query.dtype() == DType::float32 && query.fixed_dim(3) % 8 == 0 &&
                           query.dim(3) == call["V"].dim(3) && query.dim(2) == call["K"].dim(2);
  const bool may_be_prompt = query.dim(0).lower_bound() <= 1 && call["past_key"].dim(2).lower_bound() <= 0 &&
                             query.dim(2).upper_bound() >= PromptInParts::least_length;
  if (query.dim(1) == call["K"].dim(1) || !fits_kernel || !may_be_prompt || mask.is_none() || mask.dim(1) != 1)
    return Results::no_match();
  const Attention attention(call);
  const PromptInParts prompt(attention);
  const StackedGroups groups(attention);
  const Val is_one_prompt = query.size(0) == 1 && mask.size(0) == 1 && query.size(2) >= PromptInParts::least_length;
  return attention.finished(if_else(
      is_plainly_causal(mask) && is_one_prompt.as_tensor(), [&] { return prompt.attend(); },
      [&] { return groups.attend(); }));
}

/// Appends one element to each head of [batch, length, heads * size]. `last` is broadcast to [batch, length, heads, 1].
Val extended(Val x, std::int64_t heads, Val last) {
  const std::int64_t size = x.fixed_dim(2) / heads;
  const Val longer = concat({reshaped(x, {0, 0, heads, size}), expand(last, {x.size(0), x.size(1), heads, 1})}, 3);
  return reshaped(longer, {0, 0, heads * (size + 1)});
}

/// MultiHeadAttention has a kernel that never stores all the scores, but only for a node without a mask. A mask that is
/// the same for every query can be one more element of each key instead, which meets a 1 in each query.
Results mask_in_keys(const Call& call) {
  if (!is_canonical_attention(*call.node) || !call["past_key"].is_none()) return Results::no_match();
  const Node* widening = producer_if(call["attn_mask"], "Expand");
  const Val mask = widening ? input_of(*widening, 0) : Val();
  if (mask.is_none() || mask.rank() != 4 || mask.dim(2) != 1 || mask.dtype() != DType::float32)
    return Results::no_match();
  const Attention attention(call);
  const std::int64_t heads = attention.heads;
  if (heads != attention.kv_heads || attention.key.rank() != 3) return Results::no_match();

  // The kernel scales the products afterwards, and must not meet an infinity on the way.
  const Val penalty = permute(maximum(mask, absorbing) / call["scale"].real(), {0, 3, 1, 2});
  const std::array parts{without_bias(attention.query), without_bias(attention.key), without_bias(attention.value)};
  const Val zero = Val(0).to(DType::float32);
  Vals biases;
  for (const auto& [x, bias] : parts) {
    const Val row = reshape(bias.is_none() ? expand(zero, {x.size(2)}) : bias, {1, 1, x.size(2)});
    biases.push_back(flatten(biases.size() < 2 ? extended(row, heads, zero) : row));
  }
  const Vals inputs{extended(parts[0].x, heads, Val(1).to(DType::float32)), extended(parts[1].x, heads, penalty),
                    parts[2].x, concat(biases, 0)};
  return attention.finished(vendor_op("MultiHeadAttention", inputs, {{"num_heads", heads}, {"scale", call["scale"]}},
                                      attention.types(attention.query, heads)));
}

Results multi_head_attention(const Call& call) {
  if (!is_canonical_attention(*call.node)) return Results::no_match();
  const Attention attention(call);
  if (attention.heads != attention.kv_heads) return attention.finished(StackedGroups(attention).attend());
  return attention.finished(multi_head(attention, attention.query, attention.mask));
}

}  // namespace

std::vector<Rule> group_query_rules() {
  return {{.root = "Attention", .apply = prompt_attention, .name = "group_query_attention"}};
}

std::vector<Rule> multi_head_rules() {
  return {{.root = "Attention", .apply = mask_in_keys, .name = "mask_in_keys"},
          {.root = "Attention", .apply = multi_head_attention, .name = "multi_head_attention"}};
}

}  // namespace suture::fusion

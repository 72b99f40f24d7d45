#pragma once

#include <cmath>
#include <limits>

#include "rewrite/builder/promotion.hpp"
#include "rewrite/builder/shaping.hpp"
#include "rewrite/rule.hpp"

// The parts that the attention operators share.
namespace suture {

inline constexpr double minus_infinity = -std::numeric_limits<double>::infinity();

/// From [batch, length, heads * size] to [batch, heads, length, size]. What has four axes is that already.
inline Val split_heads(Val x, Val heads) {
  if (x.rank() == 4) return x;
  if (heads.is_none() || heads.is(0)) decline("the number of heads is not given");
  return transpose(reshape(x, {x.size(0), x.size(1), heads, floor_div(x.size(2), heads)}), 1, 2);
}

inline Val merge_heads(Val x) { return reshape(transpose(x, 1, 2), {x.size(0), x.size(2), x.size(1) * x.size(3)}); }

/// Gives each head of the query its own copy of the keys or values that its group shares.
inline Val for_each_head(Val shared, Val query) {
  if (shared.dim(1) == query.dim(1) || shared.dim(1) == Dim(1)) return shared;
  return gather(shared, 1, arange(query.size(1)) / floor_div(query.size(1), shared.size(1)));
}

/// Each query against each key. The query is scaled first, which keeps the products within float16.
inline Val scaled_products(Val query, Val key, Val scale) {
  const Val size = query.size(3);
  if (scale.is_none() || scale.is(0)) {
    scale =
        size.is_constant() ? Val(1 / std::sqrt(size.real())) : 1 / op("Sqrt", {size.to(compute_dtype(query.dtype()))});
  }
  return op("MatMul", {query * scale.to(query.dtype()), transpose(for_each_head(key, query), 2, 3)});
}

/// The number of keys of an Attention node, past ones included.
inline Val key_count(const Call& call) {
  return call["past_key"].is_none() ? call["K"].size(-2) : call["past_key"].size(2) + call["K"].size(-2);
}

/// Since opset 24 a mask may be shorter than the keys, and hides those past its end.
inline Val padded_mask(Val mask, Val keys) {
  if (mask.rank() == 0 || mask.dim(-1) == keys.symbolic()) return mask;
  const Val hidden = mask.dtype() == DType::boolean ? Val(false) : lowest(mask.dtype());
  return op("Pad", {mask, list({0, keys - mask.size(-1)}), hidden, Ints{-1}});
}

inline Val capped(Val scores, Val cap) {
  return cap.value_or(0).real() > 0 ? op("Tanh", {scores / cap}) * cap : scores;
}

}  // namespace suture

// Distributions that no formula turns noise into. All noise is drawn outside of loops, because ONNX Runtime seeds a
// random node by its index in its own graph, so that two loop bodies would draw the same numbers.

#include <functional>

#include "rewrite/builder/promotion.hpp"
#include "rewrite/builder/shaping.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

Val uniform_like(Val x) { return maximum(op("aten::rand_like", {x}), float_limits(x.dtype()).tiny); }

/// Marsaglia and Tsang's rejection method, for a concentration of at least 1. It accepts 95 proposals in 100, so six
/// fail together less often than float32 can tell.
Val draw_gamma(Val concentration) {
  constexpr int proposals = 6;
  const Val d = concentration - 1.0 / 3;
  const Val many = expand(d, joined({{proposals}, d.sizes()}));
  const Val x = op("aten::randn_like", {many});
  const Val root = x / op("Sqrt", {d * 9}) + 1;
  const Val v = root * root * root;
  const Val is_accepted = root > 0 && op("Log", {uniform_like(many)}) < x * x * 0.5 + d * (1 - v + op("Log", {v}));
  const Val first = op("ArgMax", {is_accepted.to(DType::int32)}, {{"axis", 0}});
  return d * squeeze(op("GatherElements", {where(is_accepted, v, 1), first}), {0});
}

/// The logarithm of a draw for any concentration, since for a small one the draw itself underflows.
Val draw_log_gamma(Val concentration) {
  return op("Log", {draw_gamma(concentration + 1)}) + op("Log", {uniform_like(concentration)}) / concentration;
}

/// A count, in float64. `ratio(k)` is the probability of `k + 1` over that of `k`, and `lean` is the third central
/// moment over the variance. A narrow distribution is inverted term by term. A wide one is a skewed normal one.
Val draw_count(Val mean, Val variance, Val lean, const std::function<Val(Val)>& ratio) {
  constexpr double widest = 32;
  const Val deviation = op("Sqrt", {variance});
  const Val is_narrow = deviation <= widest;
  const Val first = maximum(op("Floor", {mean - deviation * 7}), 0);
  const Val reach = op("aten::cat", {list({flatten(where(is_narrow, deviation, 0)), full({1}, 0, DType::float64)})});
  const Val steps = (reduce("ReduceMax", reach, {0}) * 14 + 20).to(DType::int64).as_number();
  const Val zeros = full(mean.sizes(), 0, DType::float64);
  // Gives the sum of all terms, and how many of the partial sums lie below `limit`.
  const auto add_up = [&](Val limit) {
    return loop(steps, {zeros, zeros, zeros + 1}, [&](Val step, const Vals& state) -> Vals {
      const Val sum = state[0] + state[2];
      return {sum, state[1] + (sum < limit).to(DType::float64), state[2] * ratio(first + step.to(DType::float64))};
    });
  };
  const Val inverted = first + add_up(add_up(zeros)[0] * uniform_like(mean))[1];
  const Val z = op("aten::randn_like", {mean});
  const Val skewed = op("Round", {mean + deviation * z + lean * (z * z - 1) / 6});
  return where(is_narrow, inverted, skewed).assume_shape(mean.sizes());
}

Results standard_gamma(const Call& call) {
  const DType dtype = call["self"].dtype();
  const Val drawn = op("Exp", {draw_log_gamma(widened(call["self"]))});
  return maximum(drawn, float_limits(dtype).tiny).to(dtype);
}

Results dirichlet(const Call& call) {
  const DType dtype = call["self"].dtype();
  const Val shares = op("Softmax", {draw_log_gamma(widened(call["self"]))}, {{"axis", -1}});
  return op("Clip", {shares, float_limits(dtype).tiny, 1 - float_limits(dtype).epsilon / 2}).to(dtype);
}

/// The rarer outcome is counted, since its lower tail is short.
Results binomial(const Call& call) {
  const Vals sizes = broadcast_sizes({call["count"], call["prob"]});
  const Val count = expand(call["count"].to(DType::float64), sizes);
  const Val chance = call["prob"].to(DType::float64);
  const Val p = minimum(chance, 1 - chance);
  const Val rarer = draw_count(count * p, count * p * (1 - p), 1 - p * 2,
                               [&](Val k) { return maximum(count - k, 0) / (k + 1) * (p / (1 - p)); });
  return where(chance > 0.5, count - rarer, rarer).to(call["count"].dtype());
}

Results poisson(const Call& call) {
  const Val rate = call["self"].to(DType::float64);
  return draw_count(rate, rate, 1, [&](Val k) { return rate / (k + 1); }).to(call["self"].dtype());
}

const BuiltInRules rules{Phase::lower,
                         {{"aten::_standard_gamma", standard_gamma},
                          {"aten::_sample_dirichlet", dirichlet},
                          {"aten::binomial", binomial},
                          {"aten::poisson", poisson}}};

}  // namespace
}  // namespace suture

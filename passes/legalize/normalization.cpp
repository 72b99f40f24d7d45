// The normalizations in terms of reductions, with statistics in at least float32.

#include "rewrite/builder/promotion.hpp"
#include "rewrite/builder/shaping.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

Val mean(Val x, const Ints& axes) { return reduce("ReduceMean", x, axes, true); }

/// The axes from the attribute `axis` on, counted from the end so that the last needs no known rank.
Ints trailing_axes(const Call& call) {
  const std::int64_t axis = call["axis"].integer();
  return axes_between(axis < 0 ? axis : axis - call["X"].rank(), 0);
}

/// Lays a parameter along the axes of `x` from its channels on.
Val per_channel(Val parameter, Val x) {
  return unsqueeze(parameter, axes_between(parameter.rank(), x.rank() - 1)).to(x.dtype());
}

Results layer_normalization(const Call& call) {
  const Val x = widened(call["X"]);
  const auto average = [&](Val each) { return op("ReduceMean", {each, trailing_axes(call)}); };
  const Val centre = average(x);
  const Val centred = x - centre;
  const Val deviation = op("Sqrt", {average(centred * centred) + call["epsilon"]});
  Val y = (centred / deviation).to(call["X"].dtype()) * call["Scale"];
  if (!call["B"].is_none()) y = y + call["B"];
  if (call.output_count == 1) return y;
  const DType stash = dtype_from_onnx(call["stash_type"].integer()).value_or(DType::float32);
  Vals results{y, centre.to(stash), op("Reciprocal", {deviation}).to(stash)};
  results.resize(call.output_count);
  return Results::of(results);
}

Results rms_normalization(const Call& call) {
  const Val x = widened(call["X"]);
  const Val root = op("Sqrt", {op("ReduceMean", {x * x, trailing_axes(call)}) + call["epsilon"]});
  return (x / root).to(call["scale"].dtype()) * call["scale"];
}

/// Until opset 21 the scale and bias were given for each group.
Results scale_each_channel(const Call& call) {
  if (call.signature->since_version >= 21) return Results::no_match();
  const Val channels = call["X"].size(1);
  const auto repeated = [&](Val parameter) {
    return gather(parameter, 0, arange(channels) / floor_div(channels, parameter.size(0)));
  };
  return op("GroupNormalization", {call["X"], repeated(call["scale"]), repeated(call["bias"])},
            {{"num_groups", call["num_groups"]}, {"epsilon", call["epsilon"]}});
}

/// Also InstanceNormalization, in which each channel is a group.
Results group_normalization(const Call& call) {
  const Val x = widened(call[0]);
  const Val groups = call["num_groups"].value_or(x.size(1));
  const Val members = floor_div(x.size(1), groups) * product(sublist(x.sizes(), 2));
  const Val rows = reshape(x, {x.size(0), groups, members});
  const Val centred = rows - mean(rows, {2});
  const Val normal = centred / op("Sqrt", {mean(centred * centred, {2}) + call["epsilon"]});
  const Val y = reshape(normal, x.sizes()).to(call[0].dtype());
  return (y * per_channel(call[1], y)) + per_channel(call[2], y);
}

Results local_response_normalization(const Call& call) {
  const Val x = widened(call["X"]);
  const std::int64_t size = call["size"].integer();
  const Val squares = reshape(x * x, {x.size(0), 1, x.size(1), product(sublist(x.sizes(), 2))});
  const Val average =
      op("AveragePool", {squares},
         {{"kernel_shape", Ints{size, 1}}, {"pads", Ints{(size - 1) / 2, 0, size / 2, 0}}, {"count_include_pad", 1}});
  return (x / op("Pow", {(reshape(average, x.sizes()) * call["alpha"]) + call["bias"], call["beta"]}))
      .to(call["X"].dtype());
}

Results batch_normalization(const Call& call) {
  const bool is_training = call["training_mode"].is(1);
  if (!is_training && call.output_count > 1) return Results::no_match();
  const Val x = widened(call["X"]);
  Ints axes = axes_between(1, x.rank());
  axes[0] = 0;
  const Val centre = is_training ? mean(x, axes) : per_channel(call[3], x);
  const Val centred = x - centre;
  const Val variance = is_training ? mean(centred * centred, axes) : per_channel(call[4], x);
  const Val y =
      (centred / op("Sqrt", {variance + call["epsilon"]}) * per_channel(call[1], x)) + per_channel(call[2], x);
  const auto running = [&](Val old, Val current) {
    return (old * call["momentum"]) + (flatten(current).to(old.dtype()) * (1 - call["momentum"]));
  };
  if (call.output_count == 1) return y.to(call["X"].dtype());
  return {y.to(call["X"].dtype()), running(call[3], centre), running(call[4], variance)};
}

const BuiltInRules rules{Phase::legalize,
                         {{"LayerNormalization", layer_normalization},
                          {"RMSNormalization", rms_normalization},
                          {"GroupNormalization", scale_each_channel},
                          {"GroupNormalization", group_normalization},
                          {"InstanceNormalization", group_normalization},
                          {"LRN", local_response_normalization},
                          {"BatchNormalization", batch_normalization}}};

}  // namespace
}  // namespace suture

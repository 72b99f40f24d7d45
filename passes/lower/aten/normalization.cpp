// Normalisation layers. Statistics of float16 and bfloat16 tensors are taken in float32. The statistics that an
// operator gives beside its result are computed apart from it, so that they vanish when nothing reads them.
#include "passes/lower/aten/sizes.hpp"
#include "rewrite/builder/promotion.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

Val inverse_root(Val x) { return op("Reciprocal", {op("Sqrt", {x})}); }

/// The mean and the biased variance over some axes, which they keep with size 1.
struct Moments {
  Moments(Val x, const Ints& axes, Val eps)
      : mean(reduce("ReduceMean", widened(x), axes, true)),
        deviation(widened(x) - mean),
        variance(reduce("ReduceMean", deviation * deviation, axes, true)),
        inverse_deviation(inverse_root(variance + eps)) {}

  Val standardized() const { return deviation * inverse_deviation; }

  Val mean, deviation, variance, inverse_deviation;
};

Val affine(Val x, Val weight, Val bias) {
  if (!weight.is_none()) x = x * weight.to(x.dtype());
  return bias.is_none() ? x : x + bias.to(x.dtype());
}

Val channel_affine(Val x, const Call& call) {
  return affine(x, along_axis(call["weight"], 1, x.rank()), along_axis(call["bias"], 1, x.rank()));
}

Val parameter_or(Val parameter, int fallback, const Vals& sizes, DType dtype) {
  return parameter.is_none() ? full(sizes, fallback, dtype) : parameter.to(dtype);
}

/// A float16 input may come with float32 parameters, which are then not to be rounded.
DType parameter_dtype(const Call& call) {
  return result_type({call["input"], call["weight"], call["bias"], call["running_mean"]});
}

Val apply_running_statistics(const Call& call) {
  const Val x = call["input"];
  if (call["running_mean"].is_none()) decline("it has neither running statistics nor those of the batch");
  const DType dtype = parameter_dtype(call);
  if (dtype == DType::float64) {
    // The ONNX operator has its epsilon in float32.
    const auto statistic = [&](const char* name) { return along_axis(call[name].to(dtype), 1, x.rank()); };
    const Val centered = x.to(dtype) - statistic("running_mean");
    return channel_affine(centered * inverse_root(statistic("running_var") + call["eps"]), call).to(x.dtype());
  }
  const Vals channels{call["running_mean"].size(0)};
  return op("BatchNormalization",
            {x.to(dtype), parameter_or(call["weight"], 1, channels, dtype),
             parameter_or(call["bias"], 0, channels, dtype), call["running_mean"].to(dtype),
             call["running_var"].to(dtype)},
            {{"epsilon", call["eps"]}})
      .to(x.dtype());
}

Results native_batch_norm(const Call& call) {
  const Val x = call["input"];
  const DType dtype = parameter_dtype(call);
  if (!call["training"].boolean()) return {apply_running_statistics(call), full({0}, 0, dtype), full({0}, 0, dtype)};
  const Moments moments(x, axes_except(1, x.rank()), call["eps"]);
  return {channel_affine(moments.standardized(), call).to(x.dtype()), flatten(moments.mean).to(dtype),
          flatten(moments.inverse_deviation).to(dtype)};
}

/// Also returns the running statistics after the batch.
Results functional_batch_norm(const Call& call) {
  Results results = native_batch_norm(call);
  Val mean = call["running_mean"];
  Val variance = call["running_var"];
  if (call["training"].boolean()) {
    const Val x = call["input"];
    const Moments moments(x, axes_except(1, x.rank()), call["eps"]);
    const Val count = product(joined({{x.size(0)}, sublist(x.sizes(), 2)}));
    const auto blend = [&](Val running, Val seen) {
      return running * (1 - call["momentum"]) + flatten(seen).to(running.dtype()) * call["momentum"];
    };
    mean = blend(mean, moments.mean);
    variance = blend(variance, moments.variance * (count / (count - 1)));
  }
  return Results::of(joined({results.values, {mean, variance}}));
}

/// Normalises each channel of each sample.
Val instance_normalization(Val x, Val weight, Val bias, Val eps) {
  const int rank = x.rank();
  if (x.dtype() == DType::float64) {
    return affine(Moments(x, axes_between(2, rank), eps).standardized(), along_axis(weight, 1, rank),
                  along_axis(bias, 1, rank));
  }
  const DType dtype = compute_dtype(x.dtype());
  const Vals channels{x.size(1)};
  return op("InstanceNormalization",
            {x.to(dtype), parameter_or(weight, 1, channels, dtype), parameter_or(bias, 0, channels, dtype)},
            {{"epsilon", eps}});
}

Results instance_norm(const Call& call) {
  if (!call["use_input_stats"].boolean()) return apply_running_statistics(call);
  return instance_normalization(call["input"], call["weight"], call["bias"], call["eps"]).to(call["input"].dtype());
}

Results native_group_norm(const Call& call) {
  const Val x = call["input"];
  const Val groups = call["group"];
  const Val members = floor_div(x.size(1), groups) * product(sublist(x.sizes(), 2));
  // A size that is worked out costs no shape arithmetic at run time.
  const Val grouped = reshape(x, {x.size(0), groups, members.is_constant() ? members : Val(-1)});
  const Val y = reshape(instance_normalization(grouped, {}, {}, call["eps"]), x.sizes());
  const Moments moments(grouped, {2}, call["eps"]);
  const DType dtype = parameter_dtype(call);
  return {channel_affine(y.to(dtype), call).to(x.dtype()), squeeze(moments.mean, {2}).to(dtype),
          squeeze(moments.inverse_deviation, {2}).to(dtype)};
}

/// The first of the trailing axes that are normalised, counted from the end.
std::int64_t first_normalized_axis(const Call& call) { return -std::ssize(call["normalized_shape"].elements()); }

Results native_layer_norm(const Call& call) {
  const Val x = call["input"];
  const std::int64_t axis = first_normalized_axis(call);
  const Moments moments(x, axes_between(axis, 0), call["eps"]);
  const DType dtype = parameter_dtype(call);
  const Val weight = parameter_or(call["weight"], 1, sublist(x.sizes(), axis), dtype);
  // The ONNX operator takes its statistics in float32 at best.
  if (dtype == DType::float64) {
    return {affine(moments.standardized(), call["weight"], call["bias"]), moments.mean, moments.inverse_deviation};
  }
  const Val y = op("LayerNormalization", {x.to(dtype), weight, call["bias"].to(dtype)},
                   {{"axis", axis}, {"epsilon", call["eps"]}});
  return {y.to(x.dtype()), moments.mean.to(dtype), moments.inverse_deviation.to(dtype)};
}

Results fused_rms_norm(const Call& call) {
  const Val x = call["input"];
  const Val wide = widened(x);
  const std::int64_t axis = first_normalized_axis(call);
  const Val eps = call["eps"].value_or(float_limits(wide.dtype()).epsilon);
  const Val scale = inverse_root(reduce("ReduceMean", wide * wide, axes_between(axis, 0), true) + eps);
  if (wide.dtype() == DType::float64) return {affine(wide * scale, call["weight"], {}), scale};
  const DType dtype = parameter_dtype(call);
  const Val weight = parameter_or(call["weight"], 1, sublist(x.sizes(), axis), dtype);
  return {op("RMSNormalization", {x.to(dtype), weight}, {{"axis", axis}, {"epsilon", eps}}).to(x.dtype()), scale};
}

/// The p-norm over all axes but one, which it keeps with size 1.
Val norm_except(Val x, std::int64_t kept, Val p) {
  // To the operator, no axes would mean all of them.
  const Ints axes = axes_except(kept, x.rank());
  return axes.empty() ? op("Abs", {widened(x)}) : op("aten::linalg_vector_norm", {widened(x), p, axes, true});
}

/// Here an axis of -1 means none.
Results norm_except_dim(const Call& call) {
  const Val v = call["v"];
  const std::int64_t kept = call["dim"].integer();
  const Val norm = norm_except(v, kept == -1 ? kept : v.axis(kept), call["pow"]);
  return (kept == -1 ? reshape(norm, {}) : norm).to(v.dtype());
}

Results renorm(const Call& call) {
  const Val x = call["self"];
  const Val norm = norm_except(x, x.axis(call["dim"].integer()), call["p"]);
  const Val limit = call["maxnorm"];
  return (widened(x) * where(norm > limit, limit / (norm + 1e-7), 1)).to(x.dtype());
}

const BuiltInRules rules{Phase::lower,
                         {{"aten::native_batch_norm", native_batch_norm},
                          {"aten::_native_batch_norm_legit_functional", functional_batch_norm},
                          {"aten::instance_norm", instance_norm},
                          {"aten::native_group_norm", native_group_norm},
                          {"aten::native_layer_norm", native_layer_norm},
                          {"aten::_fused_rms_norm", fused_rms_norm},
                          {"aten::norm_except_dim", norm_except_dim},
                          {"aten::renorm", renorm}}};

}  // namespace
}  // namespace suture

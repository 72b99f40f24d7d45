// Interpolation to another size. Resize is used wherever it reads the same elements as PyTorch; elsewhere each axis is
// resampled with Gather.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>

#include "passes/lower/aten/sizes.hpp"
#include "rewrite/builder/promotion.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

enum class Filter : std::uint8_t { nearest, nearest_exact, linear, cubic, lanczos };

struct Method {
  Filter filter;
  bool antialias = false;
  bool align_corners = false;

  /// Keys' cubic has this parameter. With antialiasing, PyTorch follows Pillow.
  double cubic_slope() const { return antialias ? -0.5 : -0.75; }
  /// Whether an axis that keeps its size is left alone, whatever its factor.
  bool skips_unchanged_axes() const { return antialias || filter == Filter::linear; }
};

/// What becomes of one spatial axis.
struct Stretch {
  Val from;
  Val to;
  /// The factor that maps coordinates, if it is given rather than `to / from`.
  Val factor;
  /// Whether `to` is the size that the factor gives. A caller may give both, and at odds.
  bool is_consistent = true;

  /// `to / from`, if it is the same at every size and agrees with the factor.
  std::optional<double> exact_ratio() const {
    std::optional<double> ratio;
    if (from.is_constant() && to.is_constant() && !from.is(0)) {
      ratio = to.real() / from.real();
    } else if (to.symbolic() == from.symbolic()) {
      ratio = 1;
    } else if (const auto times = floor_div(to.symbolic(), from.symbolic()).constant()) {
      if (from.symbolic() * *times == to.symbolic()) ratio = static_cast<double>(*times);
    }
    return ratio && (factor.is_none() || factor.is(*ratio)) ? ratio : std::nullopt;
  }

  /// Whether the factor may be so slight that the size stays as it is.
  bool may_keep_size() const {
    if (factor.is_none() || exact_ratio()) return false;
    if (from.is_constant() && to.is_constant()) return from.integer() == to.integer();
    return !factor.is_constant() || (factor.real() > 1 && factor.real() < 1.5);
  }

  /// The distance between outputs, in inputs.
  Val step() const { return factor.is_none() ? from / to : 1 / factor; }
};
using Stretches = std::vector<Stretch>;

/// Python's `int(size * factor)`. It stays symbolic for the usual factors, whose product is exact.
Val scaled_size(Val size, Val factor) {
  if (factor.is_constant()) {
    if (size.is_constant()) return static_cast<std::int64_t>(size.real() * factor.real());
    for (int denominator = 1; denominator <= 256; denominator *= 2) {
      const double numerator = factor.real() * denominator;
      if (numerator == std::floor(numerator)) return floor_div(size * std::llround(numerator), denominator);
    }
  }
  return (size * factor).to(DType::int64).as_number();
}

/// Either `sizes` or `factors` may be None, and so may each factor.
Stretches stretches_of(Val x, Val sizes, Val factors) {
  const int rank = x.rank() - 2;
  const Vals each_factor = per_axis(factors, rank, list({Val()}));
  Stretches stretches;
  for (int axis = 0; axis < rank; ++axis) {
    const Val from = x.size(axis + 2);
    Val factor = each_factor[axis];
    if (!factor.is_none() && factor.is_constant() && factor.real() <= 0) factor = {};
    if (sizes.is_none() && factor.is_none()) decline("it has neither a size nor a scale factor");
    const Val scaled = factor.is_none() ? Val() : scaled_size(from, factor);
    const Val to = sizes.is_none() ? scaled : per_axis(sizes, rank)[axis];
    stretches.push_back({from, to, factor, factor.is_none() || known_equal(to, scaled)});
  }
  return stretches;
}

Vals resized_shape(Val x, const Stretches& stretches) {
  Vals sizes{x.size(0), x.size(1)};
  for (const Stretch& stretch : stretches) sizes.push_back(stretch.to);
  return sizes;
}

bool is_whole(std::optional<double> ratio) { return ratio && *ratio == std::floor(*ratio); }

/// PyTorch finds the nearest element in float32, whose rounding decides ties. For small whole ratios, it repeats.
bool repeats(const Stretch& stretch) { return is_whole(stretch.exact_ratio()) && *stretch.exact_ratio() <= 32; }

/// Its kernel for small images passes over the factor of an axis that keeps or doubles its size.
Val nearest_step(const Stretch& stretch, const Stretches& all, Filter filter) {
  const Val ratio = stretch.from.to(DType::float32) / stretch.to.to(DType::float32);
  if (stretch.factor.is_none()) return ratio;
  const Val step = stretch.step().to(DType::float32);
  if (all.size() != 2 || filter != Filter::nearest) return step;
  const Val is_small = all[0].to + all[1].to <= 128;
  return where((is_small && (stretch.to == stretch.from || stretch.to == stretch.from * 2)).as_tensor(), ratio, step);
}

Val resize_nearest(Val x, const Stretches& stretches, Filter filter) {
  // Resize has kernels for no wider dtype.
  if (bit_width(x.dtype()) <= 32 && std::ranges::all_of(stretches, repeats)) {
    Reals scales{1, 1};
    for (const Stretch& stretch : stretches) scales.push_back(*stretch.exact_ratio());
    return op("Resize", {x, {}, Val(scales).to(DType::float32)},
              {{"mode", "nearest"}, {"coordinate_transformation_mode", "asymmetric"}, {"nearest_mode", "floor"}})
        .assume_shape(resized_shape(x, stretches));
  }
  for (std::int64_t axis = 2; const Stretch& stretch : stretches) {
    if (stretch.exact_ratio() != 1) {
      Val at = arange(stretch.to).to(DType::float32);
      if (filter == Filter::nearest_exact) at = at + 0.5;
      const Val source = (at * nearest_step(stretch, stretches, filter)).to(DType::int64);
      x = gather(x, axis, minimum(source, stretch.from - 1));
    }
    ++axis;
  }
  return x;
}

/// Resize works out its size from the scale in float32, so the scale is kept clear of the edges of that size.
Val resize_scale(const Stretch& stretch) {
  if (is_whole(stretch.exact_ratio())) return *stretch.exact_ratio();
  const Val factor = stretch.factor.value_or(stretch.to / stretch.from);
  if (!stretch.may_keep_size() && factor.is_constant() && is_whole(factor.real() * 256)) return factor;
  constexpr double margin = 2e-7;
  const Val least = stretch.to * (1 + margin) / stretch.from;
  const Val most = (stretch.to + 1) * (1 - margin) / stretch.from;
  const Val scale = minimum(maximum(factor, least), most);
  return stretch.may_keep_size() ? where(stretch.to == stretch.from, 1.0, scale) : scale;
}

Val resize_node(Val x, const Stretches& stretches, const Method& method) {
  Keywords attributes{{"mode", method.filter == Filter::cubic ? "cubic" : "linear"},
                      {"coordinate_transformation_mode", method.align_corners ? "align_corners" : "half_pixel"}};
  if (method.filter == Filter::cubic) attributes.push_back({"cubic_coeff_a", method.cubic_slope()});
  if (method.antialias) attributes.insert(attributes.end(), {{"antialias", 1}, {"exclude_outside", 1}});

  const Vals sizes = resized_shape(x, stretches);
  const bool needs_scales = std::ranges::any_of(
      stretches, [](const Stretch& stretch) { return !stretch.factor.is_none() && !stretch.exact_ratio(); });
  const bool has_whole_scales = std::ranges::all_of(stretches, is_whole, &Stretch::exact_ratio);
  if (!needs_scales && !has_whole_scales) return op("Resize", {x, {}, {}, sizes}, attributes).assume_shape(sizes);
  Vals scales{1.0, 1.0};
  for (const Stretch& stretch : stretches) scales.push_back(resize_scale(stretch));
  return op("Resize", {x, {}, Val(scales).to(DType::float32)}, attributes).assume_shape(sizes);
}

int filter_radius(Filter filter) { return filter == Filter::linear ? 1 : filter == Filter::cubic ? 2 : 3; }

Val filter_weight(Val offset, const Method& method) {
  const Val t = op("Abs", {offset});
  if (method.filter == Filter::linear) return op("Relu", {1 - t});
  if (method.filter == Filter::cubic) {
    const double a = method.cubic_slope();
    const Val outer = (((t - 5) * t + 8) * t - 4) * a;
    return where(t < 1, (t * (a + 2) - (a + 3)) * t * t + 1, where(t < 2, outer, 0));
  }
  const Val angle = t * std::numbers::pi;
  return where(t == 0, 1, where(t < 3, op("Sin", {angle}) * op("Sin", {angle / 3}) * 3 / (angle * angle), 0));
}

/// The inputs about the centre of each output, and their weights, as matrices of [outputs, taps].
struct Taps {
  Val positions;
  Val weights;

  Val applied_to(Val x, std::int64_t axis) const {
    const Val read = gather(x, axis, positions);
    return reduce("ReduceSum", read * along_axis(weights, axis, read.rank()), {axis + 1});
  }
};

/// Antialiasing widens the filter by the step, and leaves out the taps beyond the edge; otherwise those read the edge.
Taps taps_of(const Stretch& stretch, const Method& method, DType dtype, bool skips_unchanged) {
  Val step = stretch.step();
  if (method.align_corners) step = minimum(stretch.to - 1, 1) * (stretch.from - 1) / maximum(stretch.to - 1, 1);
  if (skips_unchanged && !stretch.factor.is_none()) step = where(stretch.to == stretch.from, 1.0, step);
  const Val width = method.antialias ? maximum(step, 1.0) : Val(1.0);
  const Val reach = scaled_size(filter_radius(method.filter), width) + 1;
  const Val outputs = arange(stretch.to).to(dtype);
  const Val centres = method.align_corners && !method.antialias ? outputs * step : (outputs + 0.5) * step - 0.5;
  const Val at = window_positions(op("Floor", {centres}).to(DType::int64), arange(reach * 2) - (reach - 1));
  Val weights = filter_weight((at.to(dtype) - unsqueeze(centres, {1})) / width, method);
  if (method.antialias) {
    weights = where(at >= 0 && at < stretch.from, weights, 0);
    const Val total = reduce("ReduceSum", weights, {1}, true);
    weights = weights / where(total == 0, 1, total);
  }
  return {minimum(maximum(at, 0), stretch.from - 1), weights};
}

bool resize_matches(const Stretches& stretches, const Method& method) {
  if (!std::ranges::all_of(stretches, &Stretch::is_consistent)) return false;
  // Resize antialiases from opset 18, and between corners not as PyTorch does.
  if (method.antialias) return method.filter != Filter::lanczos && !method.align_corners && target_opset() >= 18;
  // It also copies an image whose size does not change.
  return method.skips_unchanged_axes() || std::ranges::none_of(stretches, &Stretch::may_keep_size);
}

/// PyTorch resizes uint8 in fixed point, with as many fractional bits as the largest weight leaves in an int16.
Val resample_bytes(Val x, std::int64_t axis, const Stretch& stretch, const Method& method) {
  auto [positions, weights] = taps_of(stretch, method, DType::float64, true);
  // The taps that read the edge are one tap by the time that they are rounded.
  const Val same = unsqueeze(positions, {2}) == unsqueeze(positions, {1});
  const Val is_first =
      op("ArgMax", {same.to(DType::int32)}, {{"axis", 2}, {"keepdims", 0}}) == arange(positions.size(1));
  weights = where(is_first, reduce("ReduceSum", where(same, unsqueeze(weights, {1}), 0), {2}), 0);

  constexpr int most_bits = 22;
  const Val units = op("Pow", {Val(2.0).as_tensor(), arange(most_bits + 1).to(DType::float64)});
  const Val unit =
      reduce("ReduceMax", where(reduce("ReduceMax", weights, {0, 1}) * units + 0.5 < 0x1p15, units, 1), {0});
  const Val fixed = (weights * unit + op("Sign", {weights}) * 0.5).to(DType::int32);
  const Val one = unit.to(DType::int32);
  const Val sums = Taps{positions, fixed}.applied_to(x.to(DType::int32), axis);
  return op("Clip", {(sums + one / 2) / one, 0, UINT8_MAX}).to(x.dtype());
}

Val resize_smoothly(Val x, const Stretches& stretches, const Method& method) {
  const DType dtype = x.dtype();
  if (dtype != DType::uint8 && dtype != DType::float64 && resize_matches(stretches, method))
    return resize_node(x, stretches, method);
  x = widened(x);
  for (int axis = x.rank() - 1; axis >= 2; --axis) {
    const Stretch& stretch = stretches[axis - 2];
    if (stretch.exact_ratio() == 1) continue;
    x = dtype == DType::uint8 ? resample_bytes(x, axis, stretch, method)
                              : taps_of(stretch, method, x.dtype(), method.skips_unchanged_axes()).applied_to(x, axis);
  }
  return x.to(dtype);
}

Val resize(Val x, Stretches stretches, const Method& method) {
  if (method.align_corners) {
    for (Stretch& stretch : stretches) stretch = {stretch.from, stretch.to, {}};
  }
  if (std::ranges::all_of(stretches, [](const Stretch& stretch) { return stretch.exact_ratio() == 1; })) return x;
  if (method.filter == Filter::nearest || method.filter == Filter::nearest_exact) {
    return resize_nearest(x, stretches, method.filter);
  }
  return resize_smoothly(x, stretches, method);
}

/// The `.vec` overloads have a list of factors, and the others one argument for each.
Val factors_of(const Call& call, int rank) {
  if (call.signature->overload == "vec") return call["scale_factors"];
  return rank == 1 ? list({call["scales"]})
                   : list(sublist({call["scales_d"], call["scales_h"], call["scales_w"]}, -rank));
}

Rule upsample(std::string name, Method method) {
  return {std::move(name), [=](const Call& call) -> Results {
            const Val x = call[std::size_t{0}];
            return resize(x, stretches_of(x, call["output_size"], factors_of(call, x.rank() - 2)),
                          {method.filter, method.antialias, call["align_corners"].value_or(false).boolean()});
          }};
}

/// How TorchScript once recorded F.interpolate. It maps coordinates by the factor only if told not to recompute it.
Results interpolate(const Call& call) {
  static const std::map<std::string, Filter> filters{
      {"nearest", Filter::nearest},  {"nearest-exact", Filter::nearest_exact},
      {"linear", Filter::linear},    {"bilinear", Filter::linear},
      {"trilinear", Filter::linear}, {"bicubic", Filter::cubic}};
  const Val x = call["input"];
  const std::string& mode = call["mode"].text();
  Stretches stretches = stretches_of(x, call["size"], call["scale_factor"]);
  const Vals sizes = sublist(resized_shape(x, stretches), 2);
  if (mode == "area") return op(fmt::format("aten::adaptive_avg_pool{}d", sizes.size()), {x, sizes});
  if (!filters.contains(mode)) decline(fmt::format("the mode '{}' is unknown", mode));
  if (call["recompute_scale_factor"].value_or(true).boolean()) stretches = stretches_of(x, sizes, {});
  return resize(x, stretches,
                {filters.at(mode), call["antialias"].boolean(), call["align_corners"].value_or(false).boolean()});
}

const BuiltInRules rules{Phase::lower,
                         {upsample("aten::upsample_nearest1d", {Filter::nearest}),
                          upsample("aten::upsample_nearest2d", {Filter::nearest}),
                          upsample("aten::upsample_nearest3d", {Filter::nearest}),
                          upsample("aten::_upsample_nearest_exact1d", {Filter::nearest_exact}),
                          upsample("aten::_upsample_nearest_exact2d", {Filter::nearest_exact}),
                          upsample("aten::_upsample_nearest_exact3d", {Filter::nearest_exact}),
                          upsample("aten::upsample_linear1d", {Filter::linear}),
                          upsample("aten::upsample_bilinear2d", {Filter::linear}),
                          upsample("aten::upsample_trilinear3d", {Filter::linear}),
                          upsample("aten::upsample_bicubic2d", {Filter::cubic}),
                          upsample("aten::_upsample_bilinear2d_aa", {.filter = Filter::linear, .antialias = true}),
                          upsample("aten::_upsample_bicubic2d_aa", {.filter = Filter::cubic, .antialias = true}),
                          upsample("aten::_upsample_lanczos2d_aa", {.filter = Filter::lanczos, .antialias = true}),
                          {"aten::__interpolate", interpolate}}};

}  // namespace
}  // namespace suture

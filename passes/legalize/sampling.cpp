// The operators that read an image between its pixels, in terms of Gather.

#include "passes/legalize/windows.hpp"
#include "rewrite/builder/promotion.hpp"
#include "rewrite/builder/shaping.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

struct Sampling {
  std::string mode = "linear";
  std::string padding = "zeros";
  bool align_corners = false;
};

/// A pixel along one axis, and its share in the result; None for all of it.
struct Tap {
  Val place;
  Val weight;
};

Val times(Val a, Val b) { return a.is_none() ? b : b.is_none() ? a : a * b; }

/// Brings a place into the image as the padding says. With zeros, the one pixel past each edge stands for all outside.
Val bounded(Val place, Val size, const Sampling& how) {
  if (how.padding == "zeros") return op("Clip", {place, -1, size});
  if (how.padding == "reflection") {
    const double edge = how.align_corners ? 0 : -0.5;
    const Val span = how.align_corners ? maximum(size - 1, 1) : size;
    const Val turn = op("Mod", {op("Abs", {place - edge}), span * 2}, {{"fmod", 1}});
    place = span - op("Abs", {turn - span}) + edge;
  }
  return op("Clip", {place, 0, size - 1});
}

std::vector<Tap> taps(Val place, Val size, const Sampling& how) {
  if (how.mode == "nearest") return {{op("Round", {bounded(place, size, how)}), {}}};
  const Val floor = op("Floor", {place});
  const Val t = place - floor;
  const auto at = [&](int offset) { return bounded(offset == 0 ? floor : floor + offset, size, how); };
  if (how.mode.ends_with("linear")) return {{at(0), 1 - t}, {at(1), t}};
  // Keys' cubic convolution, with a = -0.75.
  const auto near = [](Val d) { return ((d * 1.25 - 2.25) * d * d) + 1; };
  const auto far = [](Val d) { return (((d * -0.75 + 3.75) * d - 6) * d) + 3; };
  return {{at(-1), far(t + 1)}, {at(0), near(t)}, {at(1), near(1 - t)}, {at(2), far(2 - t)}};
}

/// Reads `x`, of [batch, channels, sizes...], at places given as one [batch, count] tensor of pixel coordinates for
/// each spatial axis. Returns [batch, channels, count].
Val sample(Val x, const Vals& places, const Sampling& how) {
  const Vals sizes = sublist(x.sizes(), 2);
  const int margin = how.padding == "zeros" ? 1 : 0;
  if (margin > 0) {
    const Vals pads = joined({{0, 0}, Vals(sizes.size(), margin)});
    x = op("Pad", {x, joined({pads, pads})});
  }
  std::vector<Tap> corners{{unsqueeze(arange(x.size(0)), {1}), {}}};
  Val pixels = x.size(0);
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    const Val padded = sizes[axis] + (2 * margin);
    pixels = pixels * padded;
    std::vector<Tap> more;
    for (const Tap& tap : taps(places[axis], sizes[axis].to(x.dtype()), how)) {
      // A place that is NaN has a weight that is NaN, and any pixel will do for it.
      const Val index = where(op("IsNaN", {tap.place}), 0, tap.place + margin).to(DType::int64);
      for (const Tap& corner : corners)
        more.push_back({(corner.place * padded) + index, times(corner.weight, tap.weight)});
    }
    corners = std::move(more);
  }
  const Val rows = reshape(move_axis(x, 1, -1), {pixels, x.size(1)});
  Val sum;
  for (const Tap& corner : corners) {
    const Val share =
        times(gather(rows, 0, corner.place), corner.weight.is_none() ? Val() : unsqueeze(corner.weight, {2}));
    sum = sum.is_none() ? share : sum + share;
  }
  return transpose(sum, 1, 2);
}

Results grid_sample(const Call& call) {
  const DType dtype = compute_dtype(result_type({call["X"], call["grid"]}));
  const Val x = call["X"].to(dtype);
  const Sampling how{call["mode"].text(), call["padding_mode"].text(), call["align_corners"].is(1)};
  const int rank = x.rank() - 2;
  const Vals result_sizes = sublist(call["grid"].sizes(), 1, -1);
  const Val grid = reshape(call["grid"].to(dtype), {x.size(0), product(result_sizes), rank});
  Vals places;
  for (int axis = 0; axis < rank; ++axis) {
    const Val size = x.size(axis + 2).to(dtype);
    const Val from_zero = gather(grid, 2, rank - 1 - axis) + 1;
    places.push_back(how.align_corners ? from_zero / 2 * (size - 1) : (from_zero * size - 1) / 2);
  }
  return reshape(sample(x, places, how), joined({{x.size(0), x.size(1)}, result_sizes})).to(call["X"].dtype());
}

/// 0, 1, ... along `axis` of `rank` axes.
Val ramp(Val count, std::int64_t axis, std::int64_t rank) {
  Vals sizes(rank, 1);
  sizes[axis] = count;
  return reshape(arange(count), sizes);
}

Results affine_grid(const Call& call) {
  const Val theta = call["theta"].to(compute_dtype(call["theta"].dtype()));
  const Vals sizes = sublist(call["size"].elements(), 2);
  const auto rank = std::ssize(sizes);
  const auto column = [&](std::int64_t index) {
    return reshape(gather(theta, 2, index), joined({{theta.size(0)}, Vals(rank, 1), {rank}}));
  };
  Val grid = column(rank);
  for (std::int64_t axis = 0; axis < rank; ++axis) {
    const Val size = sizes[axis];
    const Val span = call["align_corners"].is(1) ? maximum(size - 1, 1) : size;
    const Val centred = (ramp(size, axis, rank + 1) * 2) - (size - 1);
    grid = grid + (centred.to(theta.dtype()) / span.to(theta.dtype()) * column(rank - 1 - axis));
  }
  return grid.to(call["theta"].dtype());
}

Results deform_conv(const Call& call) {
  const DType dtype = compute_dtype(call["X"].dtype());
  const Val x = call["X"].to(dtype);
  const Windows windows = Windows::of_weights(call);
  const std::int64_t rank = windows.rank();
  const Vals taps = Val(windows.kernel).elements();
  const Vals outputs = sublist(call["offset"].sizes(), 2);
  const Val images = x.size(0) * call["offset_group"];
  const Val count = product(taps) * product(outputs);

  const Val offsets = reshape(call["offset"].to(dtype), joined({{images}, taps, {rank}, outputs}));
  Vals places;
  for (std::int64_t axis = 0; axis < rank; ++axis) {
    const Val regular = (ramp(taps[axis], axis, 2 * rank) * windows.dilations[axis]) +
                        (ramp(outputs[axis], rank + axis, 2 * rank) * windows.strides[axis]) - windows.pads[axis];
    places.push_back(reshape(gather(offsets, rank + 1, axis) + regular.to(dtype), {images, count}));
  }
  const Vals grouped = joined({{images, floor_div(x.size(1), call["offset_group"])}, sublist(x.sizes(), 2)});
  Val columns = sample(reshape(x, grouped), places, {});
  if (!call["mask"].is_none()) columns = columns * reshape(call["mask"].to(dtype), {images, 1, count});
  return multiply_columns(call, columns, outputs).to(call["X"].dtype());
}

/// Nearest neighbours of a dtype that Resize lacks: it resizes their positions instead.
Results resize_by_position(const Call& call) {
  const Val x = call["X"];
  const bool only_picks =
      call["mode"].text() == "nearest" && call["coordinate_transformation_mode"].text() != "tf_crop_and_resize";
  if (!only_picks || bit_width(x.dtype()) != 64) return Results::no_match();
  Vals arguments = call.arguments;
  arguments[0] = reshape(arange(x.numel()).to(DType::int32), x.sizes());
  for (Val& argument : arguments) {
    if (argument.is_tensor() && argument.rank() == 1 && argument.size(0).is(0)) argument = {};
  }
  Keywords keywords;
  for (const Attribute& attribute : call.node->attributes) keywords.push_back({attribute.name, call[attribute.name]});
  return gather(flatten(x), 0, op("Resize", arguments, keywords));
}

/// Where each of `to` outputs lies among `from` inputs, in the dtype of `scale`.
Val source_places(const std::string& mapping, Val from, Val to, Val scale) {
  const DType dtype = scale.dtype();
  const Val at = arange(to).to(dtype);
  if (mapping == "asymmetric") return at / scale;
  if (mapping == "align_corners") return at * (from - 1) / maximum(to - 1, 1).to(dtype);
  const Val centres = ((at + 0.5) / scale) - 0.5;
  if (mapping == "pytorch_half_pixel") return centres * (to > 1).to(dtype);
  if (mapping != "half_pixel") decline("its coordinates are " + mapping);
  return centres;
}

Val nearest_pixels(Val places, const std::string& rounding) {
  if (rounding == "round_prefer_floor") return op("Ceil", {places - 0.5});
  if (rounding == "round_prefer_ceil") return op("Floor", {places + 0.5});
  return op(rounding == "floor" ? "Floor" : "Ceil", {places});
}

/// Reads `x` at `places` along one axis.
Val resampled(Val x, std::int64_t axis, Val places, const Call& call) {
  const Val size = x.size(axis).to(places.dtype());
  const Sampling how{call["mode"].text(), "border"};
  if (how.mode == "nearest")
    return gather(x, axis, bounded(nearest_pixels(places, call["nearest_mode"].text()), size, how).to(DType::int64));
  Val sum;
  for (const Tap& tap : taps(places, size, how)) {
    const Val share =
        gather(x, axis, tap.place.to(DType::int64)) * unsqueeze(tap.weight, axes_between(1, x.rank() - axis));
    sum = sum.is_none() ? share : sum + share;
  }
  return sum;
}

/// One axis at a time.
Results resize_by_taps(const Call& call) {
  const bool only_picks = call["mode"].text() == "nearest";
  const bool is_plain = !call["antialias"].is(1) && !call["exclude_outside"].is(1) &&
                        call["cubic_coeff_a"].value_or(-0.75).is(-0.75) &&
                        call["keep_aspect_ratio_policy"].value_or("stretch").text() == "stretch";
  if (!is_plain || (only_picks ? call["nearest_mode"].is_none() : !is_floating(call["X"].dtype())))
    return Results::no_match();
  Val x = only_picks ? call["X"] : widened(call["X"]);
  const DType dtype = only_picks ? DType::float32 : x.dtype();
  const bool is_sized = !call["sizes"].elements().empty();
  const Vals given = call[is_sized ? "sizes" : "scales"].elements();
  const Ints axes = call["axes"].value_or(axes_between(0, x.rank())).integers();
  const std::string mapping = call["coordinate_transformation_mode"].value_or("asymmetric").text();
  for (std::size_t index = 0; const Val wanted : given) {
    const std::int64_t axis = x.axis(axes.at(index++));
    if (is_sized ? wanted.symbolic() == x.dim(axis) : wanted.is(1)) continue;
    const Val from = x.size(axis).to(dtype);
    const Val to =
        is_sized ? wanted : (x.size(axis).to(DType::float32) * wanted.to(DType::float32)).to(DType::int64).as_number();
    const Val scale = is_sized ? to.to(dtype) / from : wanted.to(dtype);
    x = resampled(x, axis, source_places(mapping, from, to, scale), call);
  }
  return x.to(call["X"].dtype());
}

const BuiltInRules rules{Phase::legalize,
                         {{"GridSample", grid_sample},
                          {"AffineGrid", affine_grid},
                          {"DeformConv", deform_conv},
                          {"Resize", resize_by_position},
                          {"Resize", resize_by_taps}}};

}  // namespace
}  // namespace suture

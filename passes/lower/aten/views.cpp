// Operators that give the elements of one tensor another shape or order.
#include <fmt/format.h>

#include <algorithm>

#include "passes/lower/aten/sizes.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

/// Only where a Cast keeps every bit: ONNX cannot reinterpret them before opset 26.
Val view_as_dtype(Val x, DType dtype) {
  const auto is_whole = [](DType each) { return is_integer(each) || each == DType::boolean; };
  const bool keeps_bits = is_whole(x.dtype()) && is_whole(dtype) && bit_width(x.dtype()) == bit_width(dtype);
  if (x.dtype() != dtype && !keeps_bits) {
    decline(fmt::format("ONNX cannot read the bits of {} as {}", x.dtype(), dtype));
  }
  return x.to(dtype);
}

Results view(const Call& call) {
  if (!call["dtype"].is_none()) return view_as_dtype(call[0], call["dtype"].as_dtype());
  return reshape(call[0], call[1].elements());
}

Results flatten_axes(const Call& call) {
  const Val x = with_rank(call["self"], 1);
  return merge_axes(x, x.axis(call["start_dim"].integer()), x.axis(call["end_dim"].integer()) + 1);
}

Results unflatten(const Call& call) {
  const Val x = call["self"];
  const std::int64_t axis = x.axis(call["dim"].integer());
  Vals parts = call["sizes"].elements();
  // Reshape would work -1 out from all the axes, which fails if another is empty.
  if (const auto open = std::ranges::find_if(parts, [](Val part) { return part.is(-1); }); open != parts.end()) {
    *open = 1;
    *open = floor_div(x.size(axis), product(parts));
  }
  return reshape(x, sizes_with(x, axis, parts));
}

Results unsqueeze_axis(const Call& call) { return unsqueeze(call["self"], {call["dim"].integer()}); }

/// The `atleast_1d` family, which takes a tensor or a list of them.
template <int Rank>
Results at_least(const Call& call) {
  return map_items(call[0], [](Val x) { return with_trailing_axes(with_rank(x, std::min(Rank, 2)), Rank); });
}

Results permute_axes(const Call& call) { return permute(call["self"], call["dims"].integers()); }

Results swap_axes(const Call& call) {
  const Val x = call["self"];
  return x.rank() == 0 ? x : transpose(x, call["dim0"].integer(), call["dim1"].integer());
}

Results reverse_axes(const Call& call) {
  Ints order = axes_between(0, call["self"].rank());
  std::ranges::reverse(order);
  return permute(call["self"], order);
}

Results movedim(const Call& call) {
  const Val x = call["self"];
  if (x.rank() == 0) return x;
  const Ints sources = call["source"].integers();
  const Ints destinations = call["destination"].integers();
  if (sources.size() != destinations.size()) decline("its sources and destinations differ in number");
  Ints order(x.rank(), -1);
  Ints unmoved = axes_between(0, x.rank());
  for (std::size_t i = 0; i < sources.size(); ++i) {
    if (std::erase(unmoved, x.axis(sources[i])) == 0 || order[x.axis(destinations[i])] >= 0) decline("an axis repeats");
    order[x.axis(destinations[i])] = x.axis(sources[i]);
  }
  for (const std::int64_t axis : unmoved) *std::ranges::find(order, -1) = axis;
  return permute(x, order);
}

Results expand_to(const Call& call) {
  const Val x = call["self"];
  Vals sizes = call["size"].elements();
  if (std::ssize(sizes) < x.rank()) decline("it is given fewer sizes than the tensor has axes");
  for (std::int64_t axis = 0; axis < x.rank(); ++axis) {
    Val& size = sizes[sizes.size() - x.rank() + axis];
    if (size.is(-1)) {
      size = x.size(axis);
    } else if (!known_nonnegative(size)) {
      size = where(size < 0, x.size(axis), size);
    }
  }
  return broadcast_to(x, sizes);
}

Results broadcast_tensors(const Call& call) {
  const Vals sizes = broadcast_sizes(call["tensors"].elements());
  return map_items(call["tensors"].elements(), [&](Val x) { return broadcast_to(x, sizes); });
}

/// `repeat` and `tile`, which differ only in that `tile` may be given fewer counts than there are axes.
Results tile(const Call& call) {
  Vals counts = call[1].elements();
  const Val x = with_rank(call["self"], std::ssize(counts));
  counts.insert(counts.begin(), x.rank() - counts.size(), 1);
  if (all_are(counts, 1)) return x;
  return op("Tile", {x, counts});
}

Results slice_axis(const Call& call) {
  return slice(call["self"], call["dim"].integer(), call["start"], call["end"], call["step"]);
}

Results narrow(const Call& call) {
  const Val x = call["self"];
  const std::int64_t axis = x.axis(call["dim"].integer());
  const Val start = from_front(call["start"].as_number(), x.size(axis));
  return slice(x, axis, start, start + call["length"]).assume_shape(sizes_with(x, axis, {call["length"]}));
}

Results flip(const Call& call) {
  const Val x = call["self"];
  Ints axes = call["dims"].integers();
  if (x.rank() == 0 || axes.empty()) return x;
  for (std::int64_t& axis : axes) axis = x.axis(axis);
  const Ints minus_ones(axes.size(), -1);
  return op("Slice", {x, minus_ones, Ints(axes.size(), INT64_MIN), axes, minus_ones}).assume_shape(x.sizes());
}

Val roll_axis(Val x, std::int64_t axis, Val shift) {
  const Val cut = floor_mod(-shift, maximum(x.size(axis), 1));
  if (cut.is(0)) return x;
  return concat({slice(x, axis, cut, {}), slice(x, axis, {}, cut)}, axis).assume_shape(x.sizes());
}

Results roll(const Call& call) {
  Val x = call["self"];
  const Vals shifts = call["shifts"].elements();
  const Ints axes = call["dims"].integers();
  if (shifts.size() != std::max<std::size_t>(axes.size(), 1)) decline("its shifts and axes differ in number");
  if (axes.empty()) return reshape(roll_axis(flatten(x), 0, shifts[0]), x.sizes());
  for (std::size_t i = 0; i < axes.size(); ++i) x = roll_axis(x, x.axis(axes[i]), shifts[i]);
  return x;
}

/// Splits the last three axes into `parts`, puts the five in `order`, and merges them into `sizes`.
Val shuffle_pixels(Val x, const Vals& parts, const Ints& order, const Vals& sizes) {
  const Vals batch = sublist(x.sizes(), 0, -3);
  Ints axes = axes_between(0, std::ssize(batch));
  for (const std::int64_t axis : order) axes.push_back(std::ssize(batch) + axis);
  return reshape(permute(reshape(x, joined({batch, parts})), axes), joined({batch, sizes}));
}

Results pixel_shuffle(const Call& call) {
  const Val x = call["self"];
  const Val factor = call["upscale_factor"];
  if (x.rank() == 4 && is_floating(x.dtype()) && factor.is_constant()) {
    return op("DepthToSpace", {x}, {{"blocksize", factor}, {"mode", "CRD"}});
  }
  const Val channels = floor_div(x.size(-3), factor * factor);
  return shuffle_pixels(x, {channels, factor, factor, x.size(-2), x.size(-1)}, {0, 3, 1, 4, 2},
                        {channels, x.size(-2) * factor, x.size(-1) * factor});
}

/// SpaceToDepth would put the channels in another order.
Results pixel_unshuffle(const Call& call) {
  const Val x = call["self"];
  const Val factor = call["downscale_factor"];
  const Val height = floor_div(x.size(-2), factor);
  const Val width = floor_div(x.size(-1), factor);
  return shuffle_pixels(x, {x.size(-3), height, factor, width, factor}, {0, 2, 4, 1, 3},
                        {x.size(-3) * factor * factor, height, width});
}

const BuiltInRules rules{Phase::lower,
                         {{"aten::view", view},
                          {"aten::reshape", view},
                          {"aten::flatten", flatten_axes},
                          {"aten::unflatten", unflatten},
                          {"aten::unsqueeze", unsqueeze_axis},
                          {"aten::atleast_1d", at_least<1>},
                          {"aten::atleast_2d", at_least<2>},
                          {"aten::atleast_3d", at_least<3>},
                          {"aten::permute", permute_axes},
                          {"aten::transpose", swap_axes},
                          {"aten::numpy_T", reverse_axes},
                          {"aten::movedim", movedim},
                          {"aten::moveaxis", movedim},
                          {"aten::expand", expand_to},
                          {"aten::broadcast_tensors", broadcast_tensors},
                          {"aten::repeat", tile},
                          {"aten::tile", tile},
                          {"aten::slice", slice_axis},
                          {"aten::narrow", narrow},
                          {"aten::flip", flip},
                          {"aten::roll", roll},
                          {"aten::pixel_shuffle", pixel_shuffle},
                          {"aten::pixel_unshuffle", pixel_unshuffle}}};

}  // namespace
}  // namespace suture

// torchvision's operators.
#include "passes/lower/aten/sizes.hpp"
#include "rewrite/builder/promotion.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

Results nms(const Call& call) {
  const Val boxes = widened(call["dets"]);
  const Val scores = widened(call["scores"]);
  // ONNX refuses a threshold above 1, which suppresses as little as 1 does.
  const Val threshold = minimum(call["iou_threshold"], 1.0);
  const Val kept = op("NonMaxSuppression", {unsqueeze(boxes, {0}), unsqueeze(scores, {0, 1}), list({boxes.size(0)}),
                                            list({threshold}).to(DType::float32)});
  return gather(kept, 1, 2);
}

Vals pooled_sizes(const Call& call) {
  return {call["rois"].size(0), call["input"].size(1), call["pooled_height"], call["pooled_width"]};
}

/// Each row of `rois` is the index of an image, and then a box.
Results roi_align(const Call& call) {
  const Val x = call["input"];
  const Val rois = call["rois"].to(x.dtype());
  const bool aligned = call["aligned"].value_or(true).boolean();
  // ONNX has the scale as a float32 attribute, so any other goes into the boxes.
  const Val scale = call["spatial_scale"];
  const bool is_attribute = scale.is_constant() && x.dtype() != DType::float64;
  const Val boxes = slice(rois, 1, 1, 5) * (is_attribute ? Val(1) : scale);
  return op("RoiAlign", {x, boxes, gather(rois, 1, 0).to(DType::int64)},
            {{"coordinate_transformation_mode", aligned ? "half_pixel" : "output_half_pixel"},
             {"output_height", call["pooled_height"]},
             {"output_width", call["pooled_width"]},
             {"sampling_ratio", maximum(call["sampling_ratio"], 0)},
             {"spatial_scale", is_attribute ? scale : Val(1.0)}})
      .assume_shape(pooled_sizes(call));
}

/// Each output channel has one input channel for each bin.
Results ps_roi_align(const Call& call) {
  const Vals sizes = pooled_sizes(call);
  const Val bins = sizes[2] * sizes[3];
  const Val channels = floor_div(sizes[1], bins);
  const Val every_pair = reshape(roi_align(call).values[0], {sizes[0], channels, bins * bins});
  return reshape(slice(every_pair, 2, 0, {}, bins + 1), {sizes[0], channels, sizes[2], sizes[3]});
}

Results roi_pool(const Call& call) {
  const Vals sizes = pooled_sizes(call);
  return op("MaxRoiPool", {call["input"], call["rois"].to(call["input"].dtype())},
            {{"pooled_shape", sublist(sizes, 2)}, {"spatial_scale", call["spatial_scale"]}})
      .assume_shape(sizes);
}

/// Averages over whole pixels, from a table of the sums above and to the left of each.
Results ps_roi_pool(const Call& call) {
  const Val x = call["input"];
  const Val rois = widened(call["rois"]);
  Vals sizes = pooled_sizes(call);
  sizes[1] = floor_div(sizes[1], sizes[2] * sizes[3]);

  // Where the bins start and stop along an axis, to broadcast against the result.
  const auto bins = [&](int axis) {
    const auto corner = [&](int column) {
      const Val at = along_axis(gather(rois, 1, column), 0, 4) * call["spatial_scale"];
      return op("Sign", {at}) * op("Floor", {op("Abs", {at}) + 0.5});
    };
    const Val first = corner(4 - axis);
    const Val extent = maximum(corner(6 - axis) - first, 1) / sizes[axis];
    const Val index = along_axis(arange(sizes[axis]).to(rois.dtype()), axis, 4);
    const auto edge = [&](Val offset) { return op("Clip", {first + offset, 0, x.size(axis) - 1}).to(DType::int64); };
    return std::pair(edge(op("Floor", {index * extent})), edge(op("Ceil", {(index + 1) * extent})));
  };
  const auto [top, bottom] = bins(2);
  const auto [left, right] = bins(3);

  const auto running = [](Val y, int axis) { return op("CumSum", {y, axis}, {{"exclusive", 1}}); };
  const Val table = flatten(running(running(x.to(DType::float64), 2), 3));
  const Val planes =
      along_axis(gather(rois, 1, 0).to(DType::int64) * x.size(1), 0, 4) + reshape(arange(x.size(1)), sublist(sizes, 1));
  const auto sum = [&](Val row, Val column) {
    return gather(table, 0, (planes * x.size(2) + row) * x.size(3) + column);
  };
  const Val total = (sum(bottom, right) - sum(top, right)) - (sum(bottom, left) - sum(top, left));
  return (total / maximum(((bottom - top) * (right - left)).to(DType::float64), 1)).to(x.dtype()).assume_shape(sizes);
}

/// Samples the input at every tap and then mixes the samples. Few runtimes have ONNX's own DeformConv.
Results deform_conv2d(const Call& call) {
  if (call["input"].rank() != 4 || call["offset"].rank() != 4) decline("its input and offsets must have four axes");
  const DType dtype = compute_dtype(call["input"].dtype());
  const Val x = call["input"].to(dtype);
  const Val weight = call["weight"];
  const Val images = x.size(0) * call["offset_groups"];
  const Val taps = weight.size(2) * weight.size(3);
  const Vals plane = sublist(call["offset"].sizes(), 2);
  const Val offsets =
      reshape(call["offset"].to(dtype), {images, weight.size(2), weight.size(3), 2, plane[0], plane[1]});

  // Between -1 and 1, as [images, kernel rows, kernel columns, rows, columns].
  const auto coordinate = [&](int axis, const std::string& suffix) {
    const Val within_kernel = along_axis(arange(weight.size(axis + 2)) * call["dilation" + suffix], axis, 4);
    const Val corner = along_axis(arange(plane[axis]) * call["stride" + suffix] - call["pad" + suffix], axis, 2);
    return ((gather(offsets, 3, axis) + (within_kernel + corner).to(dtype)) * 2 + 1) / x.size(axis + 2) - 1;
  };
  const Val grid = reshape(stack({coordinate(1, "_w"), coordinate(0, "_h")}, 5), {images, taps, product(plane), 2});
  const Val grouped = reshape(x, {images, floor_div(x.size(1), call["offset_groups"]), x.size(2), x.size(3)});
  Val samples = op("GridSample", {grouped, grid}).to(weight.dtype());
  if (call["use_mask"].boolean()) samples = samples * reshape(call["mask"], {images, 1, taps, product(plane)});
  return op("Conv",
            {reshape(samples, {x.size(0), x.size(1) * taps, plane[0], plane[1]}),
             reshape(weight, {weight.size(0), weight.size(1) * taps, 1, 1}), call["bias"]},
            {{"group", call["groups"]}, {"kernel_shape", Ints{1, 1}}});
}

const BuiltInRules rules{Phase::lower,
                         {{"torchvision::nms", nms},
                          {"torchvision::roi_align", roi_align},
                          {"torchvision::ps_roi_align", ps_roi_align},
                          {"torchvision::roi_pool", roi_pool},
                          {"torchvision::ps_roi_pool", ps_roi_pool},
                          {"torchvision::deform_conv2d", deform_conv2d}}};

}  // namespace
}  // namespace suture

// Operators that move elements about, for opsets and dtypes that lack them.

#include "passes/legalize/windows.hpp"
#include "rewrite/builder/shaping.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

Results trilu(const Call& call) {
  const Val x = call["input"];
  const Val diagonal = unsqueeze(arange(x.size(-2)), {1}) + call["k"].value_or(0);
  const Val columns = arange(x.size(-1));
  return where(call["upper"].is(0) ? columns > diagonal : columns < diagonal, Val(0).to(x.dtype()), x);
}

/// One axis at a time, each pixel gathers its share of every position in the kernel, or else a zero, and sums them.
Results col2im(const Call& call) {
  const Vals image = call["image_shape"].elements();
  const Vals kernel = call["block_shape"].elements();
  const auto rank = std::ssize(image);
  const Windows windows(call, Ints(rank, 1));
  Vals blocks;
  for (std::int64_t axis = 0; axis < rank; ++axis) {
    blocks.push_back(windows.count(image[axis] - ((kernel[axis] - 1) * windows.dilations[axis]), axis));
  }
  Val x = call["input"];
  const Vals leading{x.size(0), floor_div(x.size(1), product(kernel))};
  for (std::int64_t axis = 0; axis < rank; ++axis) {
    const Val offset = unsqueeze(arange(kernel[axis]), {1});
    const Val start = arange(image[axis]) + windows.pads[axis] - (offset * windows.dilations[axis]);
    const Val block = floor_div(start, windows.strides[axis]);
    const Val is_covered = start > -1 && block < blocks[axis] && block * windows.strides[axis] == start;
    const Val count = kernel[axis] * blocks[axis];

    const Val between = product(sublist(kernel, axis + 1)) * product(sublist(image, 0, axis));
    const Val after = product(sublist(blocks, axis + 1));
    x = transpose(reshape(x, {product(leading), kernel[axis], between, blocks[axis], after}), 1, 2);
    x = op("Pad", {reshape(x, {product(leading), between, count, after}), Ints{0, 0, 0, 0, 0, 0, 1, 0}});
    x = reduce("ReduceSum", gather(x, 2, where(is_covered, (offset * blocks[axis]) + block, count)), {2});
  }
  return reshape(x, joined({leading, image}));
}

Results center_crop_pad(const Call& call) {
  Val x = call["input_data"];
  const Ints axes = call["axes"].is_none() ? axes_between(0, x.rank()) : call["axes"].integers();
  const Vals wanted = call["shape"].to(DType::int64).elements();
  Vals before;
  Vals after;
  for (const std::int64_t axis : axes) {
    const Val size = wanted.at(before.size());
    const Val missing = maximum(size - x.size(axis), 0);
    const Val first = floor_div(maximum(x.size(axis) - size, 0), 2);
    x = slice(x, axis, first, first + size);
    before.push_back(floor_div(missing, 2));
    after.push_back(missing - before.back());
  }
  return op("Pad", {x, joined({before, after}), {}, axes});
}

Results depth_to_space(const Call& call) {
  const Vals sizes = call[0].sizes();
  const Val block = call["blocksize"];
  const Val channels = floor_div(sizes.at(1), block * block);
  const bool is_depth_first = call["mode"].value_or("DCR").text() == "DCR";
  const Vals depth = is_depth_first ? Vals{block, block, channels} : Vals{channels, block, block};
  const Val split = reshape(call[0], joined({{sizes[0]}, depth, {sizes.at(2), sizes.at(3)}}));
  return reshape(permute(split, is_depth_first ? Ints{0, 3, 4, 1, 5, 2} : Ints{0, 1, 4, 2, 5, 3}),
                 {sizes[0], channels, sizes[2] * block, sizes[3] * block});
}

Results space_to_depth(const Call& call) {
  const Vals sizes = call[0].sizes();
  const Val block = call["blocksize"];
  const Val height = floor_div(sizes.at(2), block);
  const Val width = floor_div(sizes.at(3), block);
  return reshape(permute(reshape(call[0], {sizes[0], sizes[1], height, block, width, block}), {0, 3, 5, 1, 2, 4}),
                 {sizes[0], sizes[1] * block * block, height, width});
}

Results split_by_slices(const Call& call) {
  const auto count = static_cast<std::int64_t>(call.output_count);
  if (!call["num_outputs"].value_or(count).is(count)) decline("its num_outputs is not the number of its outputs");
  const Vals sizes = call["split"].is_none() ? Vals(count, ceil_div(call["input"].size(call["axis"].integer()), count))
                                             : call["split"].elements();
  Vals parts;
  Val start = 0;
  for (const Val size : sizes) {
    const Val stop = start + size;
    parts.push_back(slice(call["input"], call["axis"].integer(), start, stop));
    start = stop;
  }
  return Results::of(parts);
}

const BuiltInRules rules{Phase::legalize,
                         {{"Trilu", trilu},
                          {"Col2Im", col2im},
                          {"CenterCropPad", center_crop_pad},
                          {"DepthToSpace", depth_to_space},
                          {"SpaceToDepth", space_to_depth},
                          {"Split", split_by_slices}}};

}  // namespace
}  // namespace suture

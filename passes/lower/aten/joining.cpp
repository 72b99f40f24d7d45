// Operators that make one tensor, or one grid, of several.
#include <algorithm>

#include "passes/lower/aten/sizes.hpp"
#include "rewrite/builder/promotion.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

Vals promoted_items(Val tensors) {
  const Vals items = tensors.elements();
  if (items.empty()) decline("it is given no tensors");
  // Unlike in arithmetic, a 0-d tensor counts as much as any other.
  DType dtype = items[0].dtype();
  for (const Val item : items) dtype = promote_types(dtype, item.dtype());
  return map_items(items, [&](Val item) { return item.to(dtype); }).elements();
}

Results cat(const Call& call) {
  const std::int64_t axis = call["dim"].integer();
  if (call["tensors"].is_sequence()) return op("ConcatFromSequence", {call["tensors"]}, {{"axis", axis}});
  Vals pieces = promoted_items(call["tensors"]);
  // PyTorch passes over a tensor of shape [0], whatever the rank of the others and whatever the axis.
  const Val fullest = std::ranges::max(pieces, {}, &Val::rank);
  std::erase_if(pieces, [&](Val piece) {
    return piece.rank() == 1 ? fullest.rank() > 1 || piece.size(0).is(0) : piece.size(axis).is(0);
  });
  return pieces.empty() ? fullest : concat(pieces, axis);
}

Results stack_tensors(const Call& call) {
  const std::int64_t axis = call["dim"].integer();
  if (!call["tensors"].is_sequence()) return stack(promoted_items(call["tensors"]), axis);
  return op("ConcatFromSequence", {call["tensors"]}, {{"axis", axis}, {"new_axis", 1}});
}

Results hstack(const Call& call) {
  const Vals pieces = op("aten::atleast_1d", {call["tensors"]}).elements();
  return op("aten::cat", {pieces, !pieces.empty() && pieces[0].rank() == 1 ? 0 : 1});
}

Results column_stack(const Call& call) {
  return op("aten::cat", {map_items(call["tensors"].elements(), [](Val x) { return with_trailing_axes(x, 2); }), 1});
}

Results chunk_cat(const Call& call) {
  const Val count = call["num_chunks"];
  Vals pieces = call["tensors"].elements();
  for (Val& x : pieces) {
    const std::int64_t axis = x.axis(call["dim"].integer());
    const Val chunk = ceil_div(x.size(axis), count);
    const Vals sizes = joined({sublist(x.sizes(), 0, axis), {count, chunk * product(sublist(x.sizes(), axis + 1))}});
    x = reshape(pad_axis(x, axis, 0, chunk * count - x.size(axis)), sizes);
  }
  return op("aten::cat", {pieces, -1});
}

Results block_diag(const Call& call) {
  Vals blocks = promoted_items(call["tensors"]);
  Val width = 0;
  for (const Val block : blocks) width = width + block.size(-1);
  Val left = 0;
  for (Val& block : blocks) {
    const Val right = left + block.size(-1);
    block = pad_axis(with_rank(block, 2), 1, left, width - right);
    left = right;
  }
  return concat(blocks, 0);
}

/// Each vector, repeated along the axes of all the others.
Vals grids(Vals vectors) {
  Vals sizes;
  for (const Val vector : vectors) sizes.push_back(vector.size(0));
  for (std::int64_t axis = 0; axis < std::ssize(vectors); ++axis) {
    vectors[axis] = broadcast_to(laid_along(with_rank(vectors[axis], 1), axis, std::ssize(sizes)), sizes);
  }
  return vectors;
}

Results meshgrid(const Call& call) {
  Vals vectors = call["tensors"].elements();
  const bool swaps = call["indexing"].value_or("ij").text() == "xy" && vectors.size() > 1;
  if (swaps) std::swap(vectors[0], vectors[1]);
  vectors = grids(vectors);
  if (swaps) std::swap(vectors[0], vectors[1]);
  return list(vectors);
}

Results cartesian_prod(const Call& call) {
  const Vals vectors = promoted_items(call["tensors"]);
  return vectors.size() == 1 ? vectors[0] : merge_axes(stack(grids(vectors), -1), 0, std::ssize(vectors));
}

/// Lengthens the tuples of positions one place at a time, so that the grid of all tuples is never built.
Results combinations(const Call& call) {
  const Val x = call["self"];
  const std::int64_t length = call["r"].integer();
  if (length <= 0) return full({0}, 0, x.dtype());
  const Val positions = arange(x.size(0));
  Val tuples = unsqueeze(positions, {1});
  for (std::int64_t place = 1; place < length; ++place) {
    const Val last = slice(tuples, 1, -1, {});
    const Val pairs = op("NonZero", {call["with_replacement"].boolean() ? last <= positions : last < positions});
    tuples = concat({gather(tuples, 0, gather(pairs, 0, 0)), unsqueeze(gather(pairs, 0, 1), {1})}, 1);
  }
  return gather(x, 0, tuples);
}

const BuiltInRules rules{Phase::lower,
                         {{"aten::cat", cat},
                          {"aten::stack", stack_tensors},
                          {"aten::hstack", hstack},
                          {"aten::column_stack", column_stack},
                          {"aten::_chunk_cat", chunk_cat},
                          {"aten::block_diag", block_diag},
                          {"aten::meshgrid", meshgrid},
                          {"aten::cartesian_prod", cartesian_prod},
                          {"aten::combinations", combinations}}};

}  // namespace
}  // namespace suture

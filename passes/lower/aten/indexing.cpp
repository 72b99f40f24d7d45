// Advanced indexing, `x[i, :, mask]`, for reading and for writing.
#include <algorithm>

#include "passes/lower/aten/scatter.hpp"
#include "passes/lower/aten/sizes.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

bool is_mask(Val index) { return index.dtype() == DType::boolean || index.dtype() == DType::uint8; }

/// One row for each axis of `x`, and one column for each element that is not zero.
Val nonzero_columns(Val x) { return op("NonZero", {x.to(DType::boolean)}); }

Vals rows_of(Val matrix) {
  Vals rows;
  for (std::int64_t row = 0; row < matrix.fixed_dim(0); ++row) rows.push_back(gather(matrix, 0, row));
  return rows;
}

/// The index tensors of a subscript, and the axes that they select from. A mask selects from as many as it has.
class Subscript {
 public:
  Subscript(Val x, Val indices) : rank_(x.rank()) {
    std::int64_t axis = 0;
    for (const Val index : indices.elements()) {
      if (index.is_none()) {
        ++axis;
        continue;
      }
      if (is_mask(index) && index.rank() == 0) decline("a 0-d mask is not an index");
      tensors_.push_back(index.to(is_mask(index) ? DType::boolean : DType::int64));
      for (int count = is_mask(index) ? index.rank() : 1; count > 0; --count) axes_.push_back(axis++);
    }
    if (axis > rank_) decline("it has more indices than the tensor has axes");
  }

  const Ints& axes() const { return axes_; }
  /// The mask, if it is the only index tensor; else None.
  Val sole_mask() const { return tensors_.size() == 1 && is_mask(tensors_[0]) ? tensors_[0] : Val(); }

  /// The positions along each of `axes()`. They broadcast against each other.
  Vals positions() const {
    Vals each;
    for (const Val index : tensors_)
      each = joined({each, is_mask(index) ? rows_of(nonzero_columns(index)) : Vals{index}});
    return each;
  }

  /// The positions as GatherND and ScatterND take them: broadcast, and stacked along a last axis.
  Val coordinates() const {
    if (!sole_mask().is_none()) return transpose(nonzero_columns(sole_mask()), 0, 1);
    Vals each = positions();
    const Vals sizes = broadcast_sizes(each);
    for (Val& position : each) position = broadcast_to(position, sizes);
    return stack(each, -1);
  }

  /// The order of axes that puts those selected from first.
  Ints selected_first() const {
    Ints order = axes_between(0, rank_);
    std::ranges::stable_partition(order, [&](std::int64_t axis) { return std::ranges::count(axes_, axis) > 0; });
    return order;
  }

  /// From the order of axes that GatherND gives to PyTorch's. The `index_rank` axes of the indices take the place of
  /// the axes selected from if those are adjacent, and otherwise come first.
  Ints result_order(std::int64_t index_rank) const {
    Ints order = axes_between(0, rank_ - std::ssize(axes_) + index_rank);
    if (axes_.back() - axes_.front() + 1 == std::ssize(axes_)) {
      std::ranges::rotate(order.begin(), order.begin() + index_rank, order.begin() + index_rank + axes_.front());
    }
    return order;
  }

 private:
  std::int64_t rank_;
  Vals tensors_;
  Ints axes_;
};

Results index(const Call& call) {
  const Val x = call["self"];
  const Subscript subscript(x, call["indices"]);
  if (subscript.axes().empty()) return x;
  if (subscript.axes().size() == 1) return gather(x, subscript.axes()[0], subscript.positions()[0]);
  const Val coordinates = subscript.coordinates();
  const Val gathered = op("GatherND", {permute(x, subscript.selected_first()), coordinates});
  return permute(gathered, subscript.result_order(coordinates.rank() - 1));
}

/// ScatterND that adds, by way of ScatterElements: scatter.cpp says why.
Val add_at(Val x, Val coordinates, Val updates) {
  const std::int64_t depth = coordinates.fixed_dim(-1);
  const std::int64_t index_rank = coordinates.rank() - 1;
  Val positions = gather(coordinates, -1, 0);
  for (std::int64_t axis = 1; axis < depth; ++axis) {
    // A negative first position stays so, and counts from the end of the merged axis.
    positions = positions * x.size(axis) + from_front(gather(coordinates, -1, axis), x.size(axis));
  }
  const Val rows = index_rank == 0 ? unsqueeze(updates, {0}) : merge_axes(updates, 0, index_rank);
  const Val sums = scatter_slices(merge_axes(x, 0, depth), 0, flatten(positions), rows, Combine::sum);
  return depth == 1 ? sums : reshape(sums, x.sizes());
}

Results index_put(const Call& call) {
  const Val x = call["self"];
  const Subscript subscript(x, call["indices"]);
  const bool accumulates = call["accumulate"].boolean();
  Val values = call["values"].to(x.dtype());
  const auto everywhere = [&](Val given) { return accumulates ? op("aten::add", {x, given}) : given; };
  if (subscript.axes().empty()) return broadcast_to(everywhere(values), x.sizes());

  if (const Val mask = subscript.sole_mask(); !mask.is_none()) {
    const std::int64_t trailing = x.rank() - 1 - subscript.axes().back();
    // Where every selected element gets the same values, there is no need to count them.
    if (values.rank() <= trailing || product(sublist(values.sizes(), 0, values.rank() - trailing)).is(1)) {
      const Val chosen = with_trailing_axes(mask, mask.rank() + trailing);
      return where(chosen, everywhere(values), x).assume_shape(x.sizes());
    }
  }

  const Val coordinates = subscript.coordinates();
  const Val target = permute(x, subscript.selected_first());
  const Vals sizes =
      joined({sublist(coordinates.sizes(), 0, -1), sublist(target.sizes(), std::ssize(subscript.axes()))});
  const Ints order = subscript.result_order(coordinates.rank() - 1);
  if (values.rank() > 0 && !std::ranges::is_sorted(order))
    values = unpermute(with_rank(values, std::ssize(sizes)), order);
  const Val updates = broadcast_to(values, sizes);
  const Val written =
      accumulates ? add_at(target, coordinates, updates) : op("ScatterND", {target, coordinates, updates});
  return unpermute(written, subscript.selected_first());
}

/// The indices of the `_unsafe_masked_index` pair may be out of range where the mask is false.
Val clamped_indices(const Call& call) {
  Vals indices = call["indices"].elements();
  for (std::int64_t axis = 0; axis < std::ssize(indices); ++axis) {
    const Val size = call["self"].size(axis);
    if (!indices[axis].is_none()) indices[axis] = minimum(maximum(indices[axis], -size), size - 1);
  }
  return indices;
}

Results masked_index(const Call& call) {
  const Val x = call["self"];
  return where(call["mask"], op("aten::index", {x, clamped_indices(call)}), call["fill"].to(x.dtype()));
}

Results masked_index_put_accumulate(const Call& call) {
  const Val values = where(call["mask"], call["values"], Val(0).to(call["values"].dtype()));
  return op("aten::index_put", {call["self"], clamped_indices(call), values, true});
}

Results nonzero(const Call& call) {
  const Val x = call["self"];
  const Val coordinates = transpose(nonzero_columns(with_rank(x, 1)), 0, 1);
  return x.rank() == 0 ? slice(coordinates, 1, 0, 0) : coordinates;
}

Results nonzero_numpy(const Call& call) { return list(rows_of(nonzero_columns(with_rank(call["self"], 1)))); }

Results nonzero_static(const Call& call) {
  const Val size = call["size"];
  if (call["self"].rank() == 0) return full({size, 0}, 0, DType::int64);
  const Val found = op("aten::nonzero", {call["self"]});
  return pad_axis(found, 0, 0, size - found.size(0), call["fill_value"]).assume_shape({size, found.size(1)});
}

const BuiltInRules rules{Phase::lower,
                         {{"aten::index", index},
                          {"aten::index_put", index_put},
                          {"aten::_unsafe_masked_index", masked_index},
                          {"aten::_unsafe_masked_index_put_accumulate", masked_index_put_accumulate},
                          {"aten::nonzero", nonzero},
                          {"aten::nonzero_numpy", nonzero_numpy},
                          {"aten::nonzero_static", nonzero_static}}};

}  // namespace
}  // namespace suture

#pragma once

#include "passes/lower/aten/sizes.hpp"

// Where the indices of a gather or a scatter point, once axes of the data are merged.
namespace suture {

/// 0, 1, ... along `axis` of `like`, shaped to broadcast against it.
inline Val positions_along(Val like, std::int64_t axis) {
  return unsqueeze(arange(like.size(axis)), axes_between(1, like.rank() - axis));
}

/// The places in the flattened `data` that the indices of GatherElements or ScatterElements point at.
inline Val flat_places(Val data, std::int64_t indexed_axis, Val indices) {
  Val places = 0;
  for (std::int64_t axis = 0; axis < data.rank(); ++axis) {
    const Val size = data.size(axis);
    places = (places * size) +
             (axis == indexed_axis ? from_front(indices.to(DType::int64), size) : positions_along(indices, axis));
  }
  return places;
}

/// The rows that the last axis of `indices` points at, among the axes of `data` from `first` on.
inline Val row_numbers(Val rows, Val indices, Val data, std::int64_t first) {
  for (std::int64_t part = 0; part < indices.fixed_dim(-1); ++part) {
    const Val size = data.size(first + part);
    rows = (rows * size) + from_front(gather(indices, -1, part), size);
  }
  return rows;
}

}  // namespace suture

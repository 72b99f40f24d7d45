// Views that step through a tensor, and the `*_scatter` operators that write such a view back into it.
#include "passes/lower/aten/scatter.hpp"
#include "passes/lower/aten/sizes.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

/// `x` with `piece` in place of `x[start:end]`. None is an open end, and `end` does not lie before `start`.
Val splice(Val x, std::int64_t axis, Val start, Val end, Val piece) {
  Vals pieces{piece};
  if (!start.is_none() && !start.is(0)) pieces.insert(pieces.begin(), slice(x, axis, {}, start));
  if (!end.is_none() && less_or_equal(x.dim(axis), end.symbolic()) != true) {
    pieces.push_back(slice(x, axis, end, {}));
  }
  return concat(pieces, axis).assume_shape(x.sizes());
}

Results slice_scatter(const Call& call) {
  const Val x = call["self"];
  const Val piece = call["src"].to(x.dtype());
  const std::int64_t axis = x.axis(call["dim"].integer());
  const Val start = call["start"].value_or(0);
  const Val end = known_equal(call["end"].value_or(INT64_MAX), INT64_MAX) ? Val() : call["end"];
  if (!call["step"].is(1)) return put_along(x, axis, slice(arange(x.size(axis)), 0, start, end, call["step"]), piece);
  const bool is_ordered = start.is(0) || end.is_none() ||
                          (known_nonnegative(start) && less_or_equal(start.symbolic(), end.symbolic()).value_or(false));
  return splice(x, axis, start, is_ordered ? end : slice(x, axis, {}, start).size(axis) + piece.size(axis), piece);
}

Results select_scatter(const Call& call) {
  const Val x = call["self"];
  const Val piece = call["src"].to(x.dtype());
  const std::int64_t axis = x.axis(call["dim"].integer());
  const Val index = call["index"];
  if (axis == 0) return op("ScatterND", {x, list({index}), piece});
  const Val start = index.is_constant() ? index : from_front(index, x.size(axis));
  return splice(x, axis, start, start.is(-1) ? Val() : start + 1, unsqueeze(piece, {axis}));
}

/// A diagonal of a batch of matrices.
struct Diagonal {
  /// The order of axes that puts the rows and columns last.
  Ints order;
  Val offset;

  Diagonal(const Call& call, int rank) : order(axes_between(0, rank)), offset(call["offset"]) {
    for (const char* name : {"dim1", "dim2"}) {
      const std::int64_t given = call[name].integer();
      if (given < -rank || given >= rank) decline("an axis is out of range");
      const std::int64_t axis = given < 0 ? given + rank : given;
      std::erase(order, axis);
      order.push_back(axis);
    }
  }

  /// Where its elements lie in a flattened matrix.
  Val positions(Val matrices) const {
    const Val row = maximum(-offset, 0);
    const Val column = maximum(offset, 0);
    const Val width = matrices.size(-1);
    const Val length = maximum(minimum(matrices.size(-2) - row, width - column), 0);
    return arange(length) * (width + 1) + (row * width + column);
  }
};

Val flatten_matrices(Val matrices) { return merge_axes(matrices, matrices.rank() - 2, matrices.rank()); }

Results diagonal(const Call& call) {
  const Diagonal line(call, call["self"].rank());
  const Val matrices = permute(call["self"], line.order);
  return gather(flatten_matrices(matrices), -1, line.positions(matrices));
}

Results diagonal_scatter(const Call& call) {
  const Val x = call["self"];
  const Diagonal line(call, x.rank());
  const Val matrices = permute(x, line.order);
  const Val written = put_along(flatten_matrices(matrices), x.rank() - 2, line.positions(matrices), call["src"]);
  return unpermute(reshape(written, matrices.sizes()), line.order);
}

Results diag_embed(const Call& call) {
  const Val x = call["self"];
  const Diagonal line(call, x.rank() + 1);
  const Val by_row = pad_axis(x, x.rank() - 1, maximum(-line.offset, 0), maximum(line.offset, 0));
  const Val side = arange(by_row.size(-1));
  const Val is_on_line = unsqueeze(side + line.offset, {1}) == side;
  return unpermute(where(is_on_line, unsqueeze(by_row, {-1}), Val(0).to(x.dtype())), line.order);
}

Results fill_diagonal(const Call& call) {
  const Val x = call["self"];
  Val step = 1;
  for (int axis = 1; axis < x.rank(); ++axis) step = step * x.size(axis) + 1;
  // Unless it wraps, the diagonal of a tall matrix ends at its last column.
  const Val count = x.rank() == 2 && call["wrap"].boolean() ? ceil_div(x.numel(), step) : minimum(x.size(0), x.size(1));
  const Val positions = arange(count) * step;
  return reshape(put_along(flatten(x), 0, positions, call["fill_value"]), x.sizes());
}

Results unfold(const Call& call) {
  const Val x = call["self"];
  const Val size = call["size"];
  if (x.rank() == 0) return slice(flatten(x), 0, {}, size);
  const std::int64_t axis = x.axis(call["dimension"].integer());
  const Val starts = arange(floor_div(x.size(axis) - size, call["step"]) + 1) * call["step"];
  return move_axis(gather(x, axis, unsqueeze(starts, {1}) + arange(size)), axis + 1, -1);
}

/// Where the elements of the view lie in the flattened tensor, which the walk has replaced by its storage.
Val strided_positions(const Call& call) {
  const Vals sizes = call["size"].elements();
  const Vals strides = call["stride"].elements();
  if (sizes.size() != strides.size()) decline("its sizes and strides differ in number");
  Val positions = call["storage_offset"].value_or(0).as_tensor();
  for (std::size_t i = 0; i < sizes.size(); ++i) positions = unsqueeze(positions, {-1}) + arange(sizes[i]) * strides[i];
  return positions;
}

Results as_strided(const Call& call) { return gather(flatten(call["self"]), 0, strided_positions(call)); }

Results as_strided_scatter(const Call& call) {
  return op("aten::put", {call["self"], strided_positions(call), call["src"]});
}

const BuiltInRules rules{Phase::lower,
                         {{"aten::slice_scatter", slice_scatter},
                          {"aten::select_scatter", select_scatter},
                          {"aten::diagonal", diagonal},
                          {"aten::diagonal_scatter", diagonal_scatter},
                          {"aten::diag_embed", diag_embed},
                          {"aten::fill_diagonal_", fill_diagonal},
                          {"aten::unfold", unfold},
                          {"aten::as_strided", as_strided},
                          {"aten::as_strided_scatter", as_strided_scatter}}};

}  // namespace
}  // namespace suture

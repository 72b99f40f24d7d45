// Works out PyTorch's strides, for the few operators that see them.

#include "passes/lower/strides.hpp"

#include <algorithm>
#include <deque>
#include <set>

#include "passes/lower/aten/sizes.hpp"
#include "passes/lower/functionalize.hpp"
#include "passes/lower/results.hpp"

namespace suture::lowering {
namespace {

const std::set<std::string_view> permuting{"adjoint", "mH",      "mT",       "matrix_H", "moveaxis", "movedim",
                                           "numpy_T", "permute", "swapaxes", "swapdims", "t",        "transpose"};
const std::set<std::string_view> expanding{"broadcast_to", "expand", "expand_as"};

Vals dense_strides(const Vals& sizes, Val step) {
  Vals strides(sizes.size());
  for (std::size_t axis = sizes.size(); axis-- > 0; step = step * sizes[axis]) strides[axis] = step;
  return strides;
}

/// Neighbouring axes that step through the storage as one axis would.
struct Run {
  Val size;
  Val stride;
};

std::deque<Run> runs_of(const Vals& sizes, const Vals& strides) {
  std::deque<Run> runs;
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis].is(1)) continue;
    if (!runs.empty() && known_equal(runs.back().stride, sizes[axis] * strides[axis])) {
      runs.back() = {runs.back().size * sizes[axis], strides[axis]};
    } else {
      runs.push_back({sizes[axis], strides[axis]});
    }
  }
  return runs;
}

/// The strides of a reshaped view, if each run is known to be divided among new axes. The runs are matched from both
/// ends, since the last one that is left needs no proof.
std::optional<Vals> reshaped_strides(std::deque<Run> runs, Vals sizes) {
  Vals front, back;
  while (runs.size() > 1) {
    const std::size_t before = runs.size();
    for (std::int64_t count = 1; count <= std::ssize(sizes) && runs.size() == before; ++count) {
      if (const Vals last = sublist(sizes, -count); known_equal(product(last), runs.back().size)) {
        back = joined({dense_strides(last, runs.back().stride), back});
        sizes = sublist(sizes, 0, -count);
        runs.pop_back();
      } else if (const Vals first = sublist(sizes, 0, count); known_equal(product(first), runs.front().size)) {
        front = joined({front, dense_strides(first, runs.front().stride)});
        sizes = sublist(sizes, count);
        runs.pop_front();
      }
    }
    if (runs.size() == before) return std::nullopt;
  }
  return joined({front, dense_strides(sizes, runs.empty() ? Val(1) : runs.front().stride), back});
}

/// The view is taken of a tensor whose sizes tell its axes apart.
Vals permuted_strides(const View& view, const Vals& strides) {
  const Val probe = full(Val(axes_between(2, std::ssize(strides) + 2)).elements(), 0, DType::float32);
  Vals permuted;
  for (const Val size : take(view, probe).sizes()) permuted.push_back(strides.at(size.integer() - 2));
  return permuted;
}

Vals expanded_strides(Val parent, const Vals& strides, Val result) {
  Vals expanded(result.rank() - parent.rank(), 0);
  for (int axis = 0; axis < parent.rank(); ++axis) {
    const Val is_kept = parent.size(axis) == result.size(axis - parent.rank());
    expanded.push_back(strides[axis] * is_kept.to(DType::int64).as_number());
  }
  return expanded;
}

/// A part of one axis. Where it starts is found by taking the view of the indices along that axis.
void cut(Placement& place, const View& view, Val parent, Val result) {
  const std::int64_t axis = parent.axis(view.call["dim"].integer());
  const Val indices = flatten(take(view, laid_along(arange(parent.size(axis)), axis, parent.rank())));
  place.offset = place.offset + reduce("ReduceSum", slice(indices, 0, 0, 1), {0}).as_number() * place.strides[axis];
  place.strides[axis] = place.strides[axis] * view.call["step"].value_or(1);
  if (result.rank() < parent.rank()) place.strides.erase(place.strides.begin() + axis);
}

void take_diagonal(Placement& place, const Call& call, Val parent) {
  const std::int64_t rows = parent.axis(call["dim1"].integer());
  const std::int64_t columns = parent.axis(call["dim2"].integer());
  Vals& strides = place.strides;
  place.offset =
      place.offset + maximum(-call["offset"], 0) * strides[rows] + maximum(call["offset"], 0) * strides[columns];
  strides.push_back(strides[rows] + strides[columns]);
  for (const std::int64_t axis : {std::max(rows, columns), std::min(rows, columns)})
    strides.erase(strides.begin() + axis);
}

/// Nothing if `view` would copy, or is not known here.
std::optional<Placement> through(Placement place, const View& view, Val parent, Val result) {
  const Call& call = view.call;
  const std::string& name = call.signature->op_type;
  Vals& strides = place.strides;
  if (parent.dtype() != result.dtype()) return std::nullopt;
  if (only_reshapes(call) || name == "contiguous") {
    const std::deque<Run> runs = runs_of(parent.sizes(), strides);
    const bool is_dense = runs.empty() || (runs.size() == 1 && runs[0].stride.is(1));
    std::optional<Vals> viewed = reshaped_strides(runs, result.sizes());
    if (!viewed || (!is_dense && (name == "contiguous" || name == "ravel"))) return std::nullopt;
    strides = *std::move(viewed);
  } else if (permuting.contains(name)) {
    strides = permuted_strides(view, strides);
  } else if (name == "as_strided") {
    return Placement{place.storage, call["stride"].elements(), call["storage_offset"]};
  } else if (name == "unfold" && parent.rank() > 0) {
    const std::int64_t axis = parent.axis(call["dimension"].integer());
    strides.push_back(strides[axis]);
    strides[axis] = strides[axis] * call["step"];
  } else if (name == "diagonal" || name == "linalg_diagonal") {
    take_diagonal(place, call, parent);
  } else if (expanding.contains(name)) {
    strides = expanded_strides(parent, strides, result);
  } else if (call["dim"].is_number()) {
    cut(place, view, parent, result);
  } else if (!view.is_identity) {
    return std::nullopt;
  }
  return place;
}

}  // namespace

std::optional<Placement> placement_of(Heap& heap, Object& tensor) {
  const Val result = read(heap, tensor);
  if (!result.is_tensor() || result.is_complex()) return std::nullopt;
  bool is_own_storage = !tensor.view && tensor.layout == Object::Layout::contiguous;
  const View* view = tensor.view ? tensor.view.get() : tensor.possible_view.get();
  if (const auto source = view != nullptr ? placement_of(heap, *view->parent) : std::nullopt) {
    const Val parent = read(heap, *view->parent);
    if (std::optional<Placement> place = through(*source, *view, parent, result)) return place;
    // A reshape that copies at most sizes may be a view at others.
    is_own_storage |= !tensor.view && all_constant(joined({parent.sizes(), source->strides}));
  }
  if (!is_own_storage) return std::nullopt;
  return Placement{&tensor, dense_strides(result.sizes(), 1), 0};
}

}  // namespace suture::lowering

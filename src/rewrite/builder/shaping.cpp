#include "rewrite/builder/shaping.hpp"

#include <algorithm>
#include <numeric>

#include "ir/ops/traits.hpp"

namespace suture {
namespace {

bool has_sizes(Val x, const Vals& sizes) {
  return x.has_rank() && std::ranges::equal(x.shape(), sizes, {}, {}, &Val::symbolic);
}

/// Old opsets and some runtimes take only axes that count from the front.
std::int64_t from_front(Val x, std::int64_t axis) { return x.has_rank() ? x.axis(axis) : axis; }

Ints from_front(Val x, Ints axes) {
  for (std::int64_t& axis : axes) axis = from_front(x, axis);
  std::ranges::sort(axes);
  return axes;
}

}  // namespace

Val reshape(Val x, const Vals& sizes) {
  if (x.is_complex()) return reshape(x.as_real(), joined({sizes, {2}})).as_complex();
  x = x.as_tensor();
  if (has_sizes(x, sizes)) return x;
  if (x.has_rank() && x.rank() == 1 && sizes.size() == 1) return x;
  if (x.has_rank() && x.rank() == 0 && sizes.size() == 1) return unsqueeze(x, {0});
  const auto is_positive = [](Val size) { return size.is_constant() && size.integer() > 0; };
  Vals target = sizes;
  // One size may be left for Reshape to work out, which saves computing it.
  const auto others = std::ranges::count_if(target, std::not_fn(is_positive));
  if (others == 1) *std::ranges::find_if_not(target, is_positive) = -1;
  const bool may_hold_zero = std::ranges::any_of(target, [](Val size) { return !size.is_constant() || size.is(0); });
  const Val reshaped =
      op("Reshape", {x, list(target).to(DType::int64)}, {{"allowzero", may_hold_zero ? Val(1) : Val()}});
  const bool is_plain =
      std::ranges::all_of(sizes, [](Val size) { return size.is_constant() || size.symbolic().lower_bound() >= 0; });
  return is_plain ? reshaped.assume_shape(sizes) : reshaped;
}

Val flatten(Val x) { return reshape(x, {-1}); }

Val unsqueeze(Val x, const Ints& axes) {
  if (axes.empty()) return x;
  Ints sorted = axes;
  for (std::int64_t& axis : sorted) axis += axis < 0 && x.has_rank() ? x.rank() + std::ssize(axes) : 0;
  std::ranges::sort(sorted);
  if (x.is_complex()) return unsqueeze(x.as_real(), sorted).as_complex();
  return op("Unsqueeze", {x.as_tensor(), sorted});
}

Val squeeze(Val x, const Ints& axes) {
  if (axes.empty()) return x;
  if (x.is_complex()) return squeeze(x.as_real(), from_front(x, axes)).as_complex();
  return op("Squeeze", {x, from_front(x, axes)});
}

Val permute(Val x, const Ints& order) {
  Ints axes;
  for (const std::int64_t axis : order) axes.push_back(x.axis(axis));
  if (std::ranges::is_sorted(axes)) return x;
  if (!x.is_complex()) return op("Transpose", {x}, {{"perm", axes}});
  axes.push_back(x.rank());
  return permute(x.as_real(), axes).as_complex();
}

Val transpose(Val x, std::int64_t first, std::int64_t second) {
  Ints order = axes_between(0, std::max(x.rank(), 1));
  std::swap(order[x.axis(first)], order[x.axis(second)]);
  return permute(x, order);
}

Val move_axis(Val x, std::int64_t from, std::int64_t to) {
  Ints order = axes_between(0, std::max(x.rank(), 1));
  order.erase(order.begin() + x.axis(from));
  order.insert(order.begin() + x.axis(to), x.axis(from));
  return permute(x, order);
}

Val expand(Val x, const Vals& sizes) {
  if (x.is_complex()) return expand(x.as_real(), joined({sizes, {2}})).as_complex();
  x = x.as_tensor();
  Vals target = sizes;
  for (int back = 1; x.has_rank() && back <= std::min<int>(x.rank(), std::ssize(sizes)); ++back) {
    // A size that `x` has already need not be computed.
    Val& size = target[target.size() - back];
    if (size.symbolic() == x.dim(-back)) size = 1;
  }
  const bool changes_nothing =
      x.has_rank() && x.rank() >= std::ssize(sizes) && std::ranges::all_of(target, [](Val size) { return size.is(1); });
  return changes_nothing ? x : op("Expand", {x, list(target).to(DType::int64)});
}

Val slice(Val x, std::int64_t axis, Val start, Val stop, Val step) {
  axis = from_front(x, axis);
  if (x.is_complex()) return slice(x.as_real(), axis, start, stop, step).as_complex();
  step = step.value_or(1);
  const bool backwards = step.is_constant() && step.integer() < 0;
  start = start.value_or(backwards ? -1 : 0);
  stop = stop.value_or(backwards ? -INT64_MAX : INT64_MAX);
  const bool reaches_end =
      stop.symbolic() == Dim(INT64_MAX) || (x.has_rank() && less_or_equal(x.dim(axis), stop.symbolic()) == true);
  if (start.is(0) && step.is(1) && reaches_end) return x;
  const auto bound = [](Val number) { return list({number}).to(DType::int64); };
  return op("Slice", {x, bound(start), bound(reaches_end && !backwards ? Val(INT64_MAX) : stop), Ints{axis},
                      step.is(1) ? Val() : bound(step)});
}

Val gather(Val x, std::int64_t axis, Val indices) {
  axis = from_front(x, axis);
  if (x.is_complex()) return gather(x.as_real(), axis, indices).as_complex();
  return op("Gather", {x.as_tensor(), indices}, {{"axis", axis}});
}

Val concat(const Vals& pieces, std::int64_t axis) {
  if (pieces.empty()) decline("there is nothing to concatenate");
  if (pieces.size() == 1) return pieces[0].as_tensor();
  if (!pieces[0].is_complex()) return op("Concat", pieces, {{"axis", from_front(pieces[0], axis)}});
  Vals reals;
  std::ranges::transform(pieces, std::back_inserter(reals), &Val::as_real);
  return concat(reals, pieces[0].axis(axis)).as_complex();
}

Val stack(const Vals& pieces, std::int64_t axis) {
  Vals lifted;
  for (const Val piece : pieces) lifted.push_back(unsqueeze(piece, {axis}));
  return concat(lifted, axis);
}

Val full(const Vals& sizes, Val value, DType dtype) {
  const Val element = value.to(dtype);
  if (sizes.empty()) return reshape(element, {});
  const std::optional<Tensor> known = is_complex(dtype) ? std::nullopt : element.constant();
  if (!known) return expand(reshape(element, {}), sizes);
  return op("ConstantOfShape", {list(sizes).to(DType::int64)}, {{"value", known->reshaped({1})}});
}

Val arange(Val count) { return op("Range", {0, count.to(DType::int64), 1}); }

Val reduce(std::string_view reduction, Val x, const Ints& axes, bool keep_dims) {
  if (axes.empty() || (x.has_rank() && x.rank() == 0)) {
    const bool is_identity = has_trait(reduction, trait::keeps_single_element);
    return is_identity ? x : op(reduction, {unsqueeze(x, {0}), Ints{0}}, {{"keepdims", 0}});
  }
  return op(reduction, {x, from_front(x, axes)}, {{"keepdims", keep_dims}});
}

Vals broadcast_sizes(const Vals& tensors) {
  Vals sizes;
  for (const Val tensor : tensors) {
    if (tensor.is_none()) continue;
    sizes.insert(sizes.begin(), std::max<std::int64_t>(tensor.rank() - std::ssize(sizes), 0), Val(1));
    for (int back = 1; back <= tensor.rank(); ++back) {
      Val& size = sizes[sizes.size() - back];
      const Val own = tensor.size(-back);
      if (own.is(1) || own.symbolic() == size.symbolic() || (size.is_constant() && !size.is(1))) continue;
      size = size.is(1) || own.is_constant() ? own : where(size == 1, own, size);
    }
  }
  return sizes;
}

Val product(const Vals& numbers) {
  // The literals are gathered into one factor.
  Val fixed = 1;
  Val dynamic = 1;
  for (const Val number : numbers)
    (number.is_constant() ? fixed : dynamic) = (number.is_constant() ? fixed : dynamic) * number;
  return dynamic * fixed;
}

Ints axes_between(std::int64_t first, std::int64_t end) {
  Ints axes(std::max<std::int64_t>(end - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Vals joined(std::initializer_list<Vals> lists) {
  Vals all;
  for (const Vals& each : lists) all.insert(all.end(), each.begin(), each.end());
  return all;
}

Vals sublist(const Vals& items, std::int64_t first, std::int64_t end) {
  const auto bound = [&](std::int64_t index) {
    return std::clamp<std::int64_t>(index < 0 ? index + std::ssize(items) : index, 0, std::ssize(items));
  };
  return {items.begin() + bound(first), items.begin() + std::max(bound(first), bound(end))};
}

}  // namespace suture

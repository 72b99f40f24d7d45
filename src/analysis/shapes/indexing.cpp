// Operators that pick parts of their input.
#include <algorithm>
#include <limits>

#include "analysis/shapes/contents.hpp"
#include "analysis/shapes/handlers.hpp"
#include "ir/dim/relations.hpp"

namespace suture::inference {
namespace {

/// Exporters write "to the end" as the limit of int64 or of int32.
constexpr std::int64_t far = std::numeric_limits<std::int32_t>::max();

/// A bound of a slice counted from the front, not yet clamped.
Dim from_front(const Facts& facts, Dim bound, Dim size) {
  if (bound.lower_bound() >= size.constant().value_or(far)) return size;
  if (bound.upper_bound() < -size.constant().value_or(far - 1)) return -1;
  if (facts.is_never_negative(bound)) return bound;
  const Dim is_negative = min(max(-bound, 0), 1);
  return bound + size * (bound.upper_bound() < 0 ? 1 : is_negative);
}

struct Stretch {
  Dim first;
  Dim length;
};

Stretch forward_stretch(const Facts& facts, Dim start, Dim end, Dim step, Dim size) {
  const Dim from = from_front(facts, start, size);
  const Dim to = from_front(facts, end, size);
  if (from.upper_bound() <= 0 && facts.is_never_negative(end)) return {0, ceil_div(min(to, size), step)};
  // min(to, size) - max(from, 0), multiplied out, since that lets more of it cancel.
  Dim span = min(to - from, size - from);
  if (!facts.is_never_negative(start)) span = min(span, min(to, size));
  return {max(from, 0), ceil_div(max(span, 0), step)};
}

Stretch stretch_of(const Facts& facts, Dim start, Dim end, Dim step, Dim size) {
  if (step == 0) reject("a step is 0");
  if (!follows_from_sizes(start) || !follows_from_sizes(end)) return {Dim::unknown(), Dim::fresh()};
  if (step.lower_bound() >= 0) return forward_stretch(facts, start, end, step, size);
  // Runtimes disagree on where a backward slice to the greatest integer ends.
  if (step.upper_bound() >= 0 || end.lower_bound() >= far) return {Dim::unknown(), Dim::fresh()};
  const Dim from = min(max(from_front(facts, start, size), 0), size - 1);
  const Dim to = max(from_front(facts, end, size), -1);
  return {from, ceil_div(max(from - to, 0), -step)};
}

void slice(Site& site) {
  Shape shape = site.shape();
  const std::optional<Dims> starts = site.elements("starts");
  const std::optional<Dims> ends = site.elements("ends");
  const std::optional<Ints> axes = site.axes_or_first(starts ? starts->size() : shape.size());
  if (!axes) return site.set_shape(fresh_shape(shape.size()));
  const std::optional<Dims> steps = site.has("steps") ? site.elements("steps") : Dims(axes->size(), 1);
  Dims firsts(shape.size(), 0);
  Dims strides(shape.size(), 1);
  for (std::size_t index = 0; index < axes->size(); ++index) {
    const std::size_t axis = axis_in((*axes)[index], shape.size());
    const auto item = [&](const std::optional<Dims>& list) { return list ? list->at(index) : Dim::unknown(); };
    strides[axis] = item(steps);
    const Stretch stretch = stretch_of(site.facts, item(starts), item(ends), strides[axis], shape[axis]);
    firsts[axis] = stretch.first;
    shape[axis] = stretch.length;
  }
  site.set_shape(std::move(shape));
  if (!site.contents() || !constant_sizes(firsts) || !constant_sizes(strides)) return;
  move_contents(site, [&](Ints index) {
    for (std::size_t axis = 0; axis < index.size(); ++axis) {
      index[axis] = (firsts[axis] + strides[axis] * index[axis]).constant().value();
    }
    return index;
  });
}

Dims split_sizes(const Site& site, Dim total) {
  const auto count = std::ssize(site.results);
  if (site.has("split")) {
    Dims sizes = site.elements("split").value_or(fresh_shape(count));
    if (std::ssize(sizes) != count) reject("there are {} sizes for {} outputs", sizes.size(), count);
    Dim sum = 0;
    for (Dim& size : sizes) sum = sum + (size = as_size(size));
    site.same(total, sum);
    return sizes;
  }
  if (!site.has("num_outputs") || mod(total, count) == 0) return Dims(count, floor_div(total, count));
  Dims sizes(count, ceil_div(total, count));
  sizes.back() = total - sizes.front() * (count - 1);
  return sizes;
}

void split(Site& site) {
  Shape shape = site.shape();
  const std::size_t axis = axis_in(site.integer("axis"), shape.size());
  const Dims sizes = split_sizes(site, shape[axis]);
  const bool is_tracked = site.contents() && shape.size() == 1 && constant_sizes(sizes);
  std::size_t taken = 0;
  for (std::size_t output = 0; output < sizes.size(); ++output) {
    shape[axis] = sizes[output];
    site.set_shape(shape, output);
    if (!is_tracked) continue;
    const std::size_t begin = std::exchange(taken, taken + *sizes[output].constant());
    site.results[output].contents = axes_between(*site.contents(), begin, taken);
  }
}

void gather(Site& site) {
  const Shape& data = site.shape();
  const std::size_t axis = axis_in(site.integer("axis"), data.size());
  site.set_shape(
      concatenated(concatenated(axes_between(data, 0, axis), site.shape(1)), std::span(data).subspan(axis + 1)));
  if (!site.contents() || !site.contents(1)) return;
  const std::int64_t size = data[axis].constant().value();
  generate_contents(site, [&](Ints index) {
    const auto begin = index.begin() + axis;
    const auto end = begin + site.rank(1);
    const std::optional<std::int64_t> picked =
        site.contents(1)->at(offset_of(Ints(begin, end), site.shape(1))).constant();
    if (!picked) return Dim::unknown();
    if (*picked < -size || *picked >= size) reject("there is no index {} in an axis of size {}", *picked, size);
    index.insert(index.erase(begin, end), *picked < 0 ? *picked + size : *picked);
    return site.contents()->at(offset_of(index, data));
  });
}

void gather_elements(Site& site) {
  if (site.has_shape(1)) return site.set_shape(site.shape(1));
  if (site.has_shape(0)) site.set_shape(fresh_shape(site.rank()));
}

void gather_nd(Site& site) {
  const Shape leading = axes_between(site.shape(1), 0, site.rank(1) - 1);
  const Dim consumed = site.shape(1).back() + site.integer("batch_dims");
  if (!consumed.is_constant()) return;
  site.set_shape(concatenated(leading, axes_between(site.shape(), *consumed.constant(), site.rank())));
}

void top_k(Site& site) {
  Shape shape = site.shape();
  shape[axis_in(site.integer("axis", -1), shape.size())] = as_size(site.scalar(site.has("K") ? "K" : "k"));
  site.set_all_shapes(shape);
}

void non_zero(Site& site) {
  // Runtimes disagree on whether a 0-d input gives no row or one.
  site.set_shape({site.has_shape(0) && site.rank() > 0 ? std::ssize(site.shape()) : Dim::fresh(), Dim::fresh()});
}

/// The shape of the input with `count` along the node's axis, or flat if it has none.
void select_along_axis(Site& site, Dim count) {
  if (!site.has("axis")) return site.set_shape({count});
  if (!site.has_shape(0)) return;
  Shape shape = site.shape();
  shape[axis_in(site.integer("axis"), shape.size())] = count;
  site.set_shape(std::move(shape));
}

void compress(Site& site) { select_along_axis(site, Dim::fresh()); }

void unique(Site& site) {
  const Dim count = Dim::fresh();
  select_along_axis(site, count);
  Dim positions = Dim::fresh();
  if (site.has_shape(0)) {
    positions =
        site.has("axis") ? site.shape()[axis_in(site.integer("axis"), site.rank())] : element_count(site.shape());
  }
  site.set_shape({count}, 1);
  site.set_shape({positions}, 2);
  site.set_shape({count}, 3);
}

}  // namespace

Handlers indexing_handlers() {
  return {
      {"Slice", 1, slice},        {"Split", 1, split}, {"Gather", 2, gather},    {"GatherElements", 0, gather_elements},
      {"GatherND", 2, gather_nd}, {"TopK", 1, top_k},  {"NonZero", 0, non_zero}, {"Compress", 0, compress},
      {"Unique", 0, unique},
  };
}

}  // namespace suture::inference

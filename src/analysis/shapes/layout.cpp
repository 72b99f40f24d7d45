// Operators that rearrange, join, repeat or pad their input.
#include <algorithm>
#include <numeric>

#include "analysis/shapes/contents.hpp"
#include "analysis/shapes/handlers.hpp"
#include "ir/dim/relations.hpp"

namespace suture::inference {
namespace {

void set_shape_keeping_contents(Site& site, Shape shape) {
  site.set_shape(std::move(shape));
  if (site.contents()) site.set_contents(*site.contents());
}

/// The size that `shape` must have at `axis` to hold the elements of `input`.
Dim remaining_size(Shape input, Shape shape, std::size_t axis) {
  shape.erase(shape.begin() + static_cast<std::ptrdiff_t>(axis));
  // Cancelling first keeps the products short.
  std::erase_if(shape, [&](Dim size) {
    const auto twin = size == 0 ? input.end() : std::ranges::find(input, size);
    return twin != input.end() && (*twin = 1, true);
  });
  return floor_div(element_count(input), element_count(shape));
}

/// Whether `size` can be 0 although `input` has elements: it depends on none of the sizes of `input`.
bool may_be_zero_alone(Dim size, const Shape& input) {
  const Dim count = element_count(input);
  const std::vector<Dim> symbols = count.symbols();
  return size.lower_bound() == 0 && size.is_named() && count.is_named() && count != 0 &&
         std::ranges::find_first_of(symbols, size.symbols()) == symbols.end();
}

/// A 0 in the target copies the size of the input. For a size that is computed from those of the input, that happens
/// only to an empty input, and is ignored: it would make nearly every shape of a transformer unknown.
void reshape(Site& site) {
  std::optional<Dims> target = site.elements("shape");
  if (!target) return;
  if (std::ranges::count(*target, Dim(-1)) > 1) reject("the shape {} has more than one -1", shape_text(*target));
  const bool zero_copies = site.integer("allowzero") == 0;
  std::vector<std::size_t> open;
  bool has_rest = false;
  for (std::size_t axis = 0; axis < target->size(); ++axis) {
    Dim& size = (*target)[axis];
    if (size == 0 && zero_copies) {
      size = site.has_shape(0) ? site.shape().at(axis) : Dim::fresh();
    } else if (size == -1 || (!size.is_constant() && (!follows_from_sizes(size) || size.upper_bound() <= 0))) {
      has_rest = size == -1;
      open.push_back(axis);
      size = Dim::fresh();
    } else if (zero_copies && site.has_shape(0) && axis < site.rank() && may_be_zero_alone(size, site.shape())) {
      size = size + site.shape()[axis] * (1 - min(size, 1));
    }
  }
  if (site.has_shape(0)) {
    const auto is_positive = [&](Dim size) { return size.lower_bound() > 0 || size == (*target)[open.front()]; };
    if (open.size() == 1 && (has_rest || std::ranges::all_of(*target, is_positive))) {
      (*target)[open.front()] = remaining_size(site.shape(), *target, open.front());
    }
    const auto before = constant_sizes(site.shape());
    if (before && constant_sizes(*target) && equal(element_count(site.shape()), element_count(*target)) == false) {
      reject("{} cannot be reshaped to {}", shape_text(site.shape()), shape_text(*site.elements("shape")));
    }
  }
  set_shape_keeping_contents(site, std::move(*target));
}

void flatten(Site& site) {
  if (!site.has_shape(0)) return site.set_shape(fresh_shape(2));
  const Shape& shape = site.shape();
  const std::int64_t given = site.integer("axis", 1);
  const std::size_t axis = given == std::ssize(shape) ? shape.size() : axis_in(given, shape.size());
  set_shape_keeping_contents(
      site, {element_count(axes_between(shape, 0, axis)), element_count(axes_between(shape, axis, shape.size()))});
}

void squeeze(Site& site) {
  const Shape& input = site.shape();
  const std::optional<Dims> given = site.has("axes") ? site.elements("axes") : Dims{};
  if (!given) return;
  const std::optional<Ints> axes = constant_sizes(*given);
  if (!axes) return site.set_shape(fresh_shape(input.size() - given->size()));
  const std::vector<bool> listed = axis_mask(*axes, input.size());
  Shape shape;
  for (std::size_t axis = 0; axis < input.size(); ++axis) {
    const std::optional<bool> goes = axes->empty() ? equal(input[axis], 1) : listed[axis];
    if (!goes) return;
    if (*goes) {
      site.same(input[axis], 1);
    } else {
      shape.push_back(input[axis]);
    }
  }
  set_shape_keeping_contents(site, std::move(shape));
}

void unsqueeze(Site& site) {
  const std::optional<Dims> given = site.elements("axes");
  if (!given) return;
  const std::size_t rank = site.rank() + given->size();
  const std::optional<Ints> axes = constant_sizes(*given);
  if (!axes) return site.set_shape(fresh_shape(rank));
  Shape shape;
  shape.reserve(rank);
  std::size_t next = 0;
  for (const bool is_new : axis_mask(*axes, rank)) shape.push_back(is_new ? 1 : site.shape().at(next++));
  set_shape_keeping_contents(site, std::move(shape));
}

void transpose(Site& site) {
  Ints order = site.node.attribute_or("perm", Ints{});
  if (!site.has_shape(0)) return order.empty() ? void() : site.set_shape(fresh_shape(order.size()));
  if (order.empty()) {
    order.resize(site.rank());
    std::iota(order.rbegin(), order.rend(), 0);
  }
  if (order.size() != site.rank() || std::ranges::count(axis_mask(order, site.rank()), false) > 0) {
    reject("perm is no permutation of {} axes", site.rank());
  }
  Shape shape;
  for (const std::int64_t axis : order) shape.push_back(site.shape().at(axis));
  site.set_shape(std::move(shape));
  move_contents(site, [&](const Ints& index) {
    Ints source(index.size());
    for (std::size_t axis = 0; axis < index.size(); ++axis) source[order[axis]] = index[axis];
    return source;
  });
}

void concatenate_contents(Site& site, std::size_t axis) {
  const std::optional<Ints> sizes = site.tracked_sizes();
  if (!sizes) return;
  const std::int64_t rows = std::accumulate(sizes->begin(), sizes->begin() + axis, std::int64_t{1}, std::multiplies());
  if (rows > max_contents) return;
  Dims contents;
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::size_t input = 0; input < site.input_count(); ++input) {
      const std::optional<Dims> part = site.elements(input);
      if (!part) return;
      const std::int64_t width = std::ssize(*part) / rows;
      contents.insert(contents.end(), part->begin() + row * width, part->begin() + (row + 1) * width);
    }
  }
  site.set_contents(std::move(contents));
}

void concat(Site& site) {
  std::optional<Shape> shape;
  std::size_t axis = 0;
  Dim length = 0;
  for (std::size_t input = 0; input < site.input_count(); ++input) {
    if (!site.has_shape(input)) {
      length = length + Dim::fresh();
      continue;
    }
    const Shape& part = site.shape(input);
    if (!shape) shape = part;
    if (part.size() != shape->size()) reject("{} and {} differ in rank", shape_text(*shape), shape_text(part));
    axis = axis_in(site.integer("axis", 1), part.size());
    length = length + part[axis];
    for (std::size_t other = 0; other < part.size(); ++other) {
      if (other != axis) (*shape)[other] = site.same((*shape)[other], part[other]);
    }
  }
  if (!shape) return;
  (*shape)[axis] = length;
  site.set_shape(std::move(*shape));
  concatenate_contents(site, axis);
}

void expand(Site& site) {
  std::optional<Dims> sizes = site.elements(1);
  if (!sizes) return;
  std::ranges::transform(*sizes, sizes->begin(), as_size);
  site.set_shape(broadcast_shapes(site.shape(), *sizes));
  move_contents(site, std::identity());
}

void tile(Site& site) {
  const std::optional<Dims> repeats = site.elements("repeats");
  if (!site.has_shape(0)) return repeats ? site.set_shape(fresh_shape(repeats->size())) : void();
  if (!repeats) return site.set_shape(fresh_shape(site.rank()));
  if (repeats->size() != site.rank()) reject("there are {} repeats for {} axes", repeats->size(), site.rank());
  Shape shape = site.shape();
  for (std::size_t axis = 0; axis < shape.size(); ++axis) shape[axis] = shape[axis] * as_size((*repeats)[axis]);
  site.set_shape(std::move(shape));
  move_contents(site, [&](Ints index) {
    for (std::size_t axis = 0; axis < index.size(); ++axis) index[axis] %= *site.shape()[axis].constant();
    return index;
  });
}

void pad(Site& site) {
  Shape shape = site.shape();
  const std::optional<Dims> pads = site.elements(site.has("paddings") ? "paddings" : "pads");
  const std::optional<Ints> axes = site.axes_or_first(shape.size());
  if (!axes) return site.set_shape(fresh_shape(shape.size()));
  if (pads && pads->size() != 2 * axes->size()) reject("there are {} pads for {} axes", pads->size(), axes->size());
  for (std::size_t index = 0; index < axes->size(); ++index) {
    Dim& size = shape[axis_in((*axes)[index], shape.size())];
    size = pads ? as_size(size + (*pads)[index] + (*pads)[index + axes->size()]) : Dim::fresh();
  }
  site.set_shape(std::move(shape));
}

void depth_to_space(Site& site) {
  const Shape& x = site.shape();
  const Dim block = site.integer("blocksize");
  site.set_shape({x.at(0), floor_div(x.at(1), block * block), x.at(2) * block, x.at(3) * block});
}

void space_to_depth(Site& site) {
  const Shape& x = site.shape();
  const Dim block = site.integer("blocksize");
  site.set_shape({x.at(0), x.at(1) * block * block, floor_div(x.at(2), block), floor_div(x.at(3), block)});
}

}  // namespace

Handlers layout_handlers() {
  return {
      {"Reshape", 0, reshape},
      {"Flatten", 0, flatten},
      {"Squeeze", 1, squeeze},
      {"Unsqueeze", 1, unsqueeze},
      {"Transpose", 0, transpose},
      {"Concat", 0, concat},
      {"Expand", 1, expand},
      {"Tile", 0, tile},
      {"Pad", 1, pad},
      {"DepthToSpace", 1, depth_to_space},
      {"SpaceToDepth", 1, space_to_depth},
  };
}

}  // namespace suture::inference

// Operators that make a tensor from attributes or from sizes.
#include <algorithm>

#include "analysis/shapes/contents.hpp"
#include "analysis/shapes/handlers.hpp"

namespace suture::inference {
namespace {

void constant(Site& site) {
  if (const auto* tensor = site.node.attribute<Tensor>("value")) {
    site.results.front() = tensor->type();
    return;
  }
  infer_by_schema(site);
  for (const std::string_view name : {"value_int", "value_ints"}) {
    if (auto elements = site.elements(name)) site.set_contents(std::move(*elements));
  }
}

void shape(Site& site) {
  if (!site.has_shape(0)) return site.set_shape(fresh_shape(1));
  const auto rank = std::ssize(site.shape());
  const auto clamped = [&](std::int64_t axis) {
    return std::clamp<std::int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const std::int64_t start = clamped(site.integer("start"));
  Dims sizes = axes_between(site.shape(), start, std::max(start, clamped(site.integer("end", rank))));
  for (const Dim size : sizes) site.facts.note_size(size);
  site.set_shape({std::ssize(sizes)});
  site.set_contents(std::move(sizes));
}

void size(Site& site) {
  site.set_shape({});
  site.set_contents({site.has_shape(0) ? element_count(site.shape()) : Dim::fresh()});
}

void constant_of_shape(Site& site) {
  const auto* value = site.node.attribute<Tensor>("value");
  site.set_dtype(value ? value->dtype() : DType::float32);
  std::optional<Dims> sizes = site.elements(0);
  if (!sizes) return;
  std::ranges::transform(*sizes, sizes->begin(), as_size);
  site.set_shape(std::move(*sizes));
  if (const auto fill = value ? value->type().contents : std::nullopt) {
    generate_contents(site, [&](const Ints&) { return fill->at(0); });
  }
}

Dim step_count(Dim distance, Dim step) {
  if (step.upper_bound() < 0) return step_count(-distance, -step);
  return step.lower_bound() >= 0 ? max(ceil_div(distance, step), 0) : Dim::fresh();
}

/// Only where no rounding can change it.
Dim floating_range_length(const Node& node) {
  std::vector<Ratio> bounds;
  for (const Value* input : node.inputs().first(3)) {
    const auto ratios = exact_ratios(*input);
    if (!ratios || ratios->size() != 1 || !is_exact(ratios->front())) return Dim::fresh();
    bounds.push_back(ratios->front());
  }
  const auto [start, limit, step] = std::tie(bounds.at(0), bounds.at(1), bounds.at(2));
  const Dim distance = limit.numerator * start.denominator - start.numerator * limit.denominator;
  return step_count(distance * step.denominator, step.numerator * start.denominator * limit.denominator);
}

void range(Site& site) {
  if (is_floating(site.type(0).dtype)) return site.set_shape({floating_range_length(site.node)});
  const Dim start = site.scalar("start");
  const Dim step = site.scalar("delta");
  const Dim distance = site.scalar("limit") - start;
  site.set_shape({step == 1 && site.facts.is_never_negative(distance) ? distance : step_count(distance, step)});
  generate_contents(site, [&](const Ints& index) { return start + step * index.front(); });
}

void window_function(Site& site) {
  take_dtype(site, "output_datatype");
  site.set_shape({as_size(site.scalar("size"))});
}

void one_hot(Site& site) {
  Shape shape = site.shape();
  Dim depth = as_size(site.scalar("depth"));
  if (const auto ratios = exact_ratios(*site.node.input(1)); ratios && ratios->size() == 1) {
    depth = truncated_div(ratios->front().numerator, ratios->front().denominator);
  }
  shape.insert(shape.begin() + axis_in(site.integer("axis", -1), shape.size() + 1), depth);
  site.set_shape(std::move(shape));
}

void affine_grid(Site& site) {
  const std::optional<Dims> sizes = site.elements("size");
  if (!sizes) return;
  Shape shape{site.has_shape(0) ? site.shape().at(0) : as_size(sizes->at(0))};
  for (const Dim size : axes_between(*sizes, 2, sizes->size())) shape.push_back(as_size(size));
  shape.emplace_back(std::ssize(*sizes) - 2);
  site.set_shape(std::move(shape));
}

}  // namespace

Handlers creation_handlers() {
  return {
      {"Constant", 0, constant}, {"Shape", 0, shape},
      {"Size", 0, size},         {"ConstantOfShape", 0, constant_of_shape},
      {"Range", 0, range},       {"BlackmanWindow HammingWindow HannWindow", 0, window_function},
      {"OneHot", 1, one_hot},    {"AffineGrid", 0, affine_grid},
  };
}

}  // namespace suture::inference

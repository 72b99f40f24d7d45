#include "analysis/shapes/site.hpp"

#include <algorithm>
#include <range/v3/range/conversion.hpp>
#include <range/v3/view/indices.hpp>

#include "ir/dim/relations.hpp"

namespace suture::inference {
namespace {

/// The longest list of axes, sizes or pads that is expanded into elements.
constexpr std::int64_t max_elements = 1 << 16;

bool is_tracked(DType dtype) {
  return dtype == DType::boolean || (is_integer(dtype) && dtype != DType::uint64 && bit_width(dtype) >= 8);
}

/// Sizes are taken to fit 32 bits, as every model that casts its shapes to int32 takes them to.
Dim wrapped(Dim element, DType dtype) {
  if (dtype == DType::int64) return element;
  const int bits = dtype == DType::boolean ? 1 : bit_width(dtype);
  const std::int64_t span = std::int64_t{1} << bits;
  const std::int64_t lowest = bits == 1 || is_unsigned(dtype) ? 0 : -span / 2;
  if (const auto value = element.constant()) return mod(mod(*value, span) - lowest, span) + lowest;
  if (element.lower_bound() >= lowest && element.upper_bound() < lowest + span) return element;
  return dtype == DType::int32 && follows_from_sizes(element) ? element : Dim::unknown();
}

DType dtype_by_signature(const Site& site, const Parameter& result) {
  if (!result.type_variable.empty()) {
    for (std::size_t index = 0; index < site.input_count(); ++index) {
      const Parameter* parameter = site.node.signature().input_at(index);
      const DType dtype = site.type(index).dtype;
      if (parameter && dtype != DType::undefined && parameter->type_variable == result.type_variable) return dtype;
    }
  }
  return result.dtypes.size() == 1 ? result.dtypes.front() : DType::undefined;
}

}  // namespace

Site::Site(Node& site_node, Facts& known) : node(site_node), facts(known), results(node.outputs().size()) {
  if (facts.has_equalities()) {
    for (const Value* input : node.inputs()) facts.resolve(resolved_inputs_.emplace_back(input ? input->type : Type{}));
  }
  const std::vector<Parameter>& declared = node.signature().outputs;
  for (std::size_t index = 0; index < results.size() && !declared.empty(); ++index) {
    const Parameter& result = declared[std::min(index, declared.size() - 1)];
    if (!result.dtypes.empty()) results[index] = Type::tensor(dtype_by_signature(*this, result));
  }
}

const Type& Site::type(std::size_t input) const {
  static const Type absent;
  if (!node.input(input)) return absent;
  return resolved_inputs_.empty() ? node.input(input)->type : resolved_inputs_[input];
}

std::optional<Dims> Site::elements(std::size_t input) const {
  if (contents(input)) return *contents(input);
  const auto count = has_shape(input) ? element_count(shape(input)).constant() : std::nullopt;
  if (!count || *count < 0 || *count > max_elements) return std::nullopt;
  if (const Tensor* tensor = node.input(input)->constant(); tensor && is_tracked(tensor->dtype())) {
    const Ints values = tensor->ints();
    return Dims(values.begin(), values.end());
  }
  Dims unknowns(*count);
  std::ranges::generate(unknowns, Dim::unknown);
  return unknowns;
}

Value* Site::argument(std::string_view name) const {
  const std::optional<std::size_t> index = node.signature().input_index(name);
  return index ? node.input(*index) : nullptr;
}

std::optional<Dims> Site::elements(std::string_view name) const {
  if (argument(name)) return elements(*node.signature().input_index(name));
  if (const auto* list = node.attribute<Ints>(name)) return Dims(list->begin(), list->end());
  if (const auto* number = node.attribute<std::int64_t>(name)) return Dims{*number};
  return std::nullopt;
}

std::optional<Ints> Site::integers(std::string_view name) const {
  const std::optional<Dims> found = elements(name);
  return found ? constant_sizes(*found) : std::nullopt;
}

std::optional<Ints> Site::axes_or_first(std::size_t count) const {
  if (has("axes")) return integers("axes");
  return ranges::views::indices(count) | ranges::to<Ints>();
}

Dim Site::scalar(std::string_view name) const {
  const std::optional<Dims> found = elements(name);
  return found && found->size() == 1 ? found->front() : Dim::unknown();
}

Dim Site::same(Dim a, Dim b) const {
  if (a == b) return a;
  if (equal(facts.resolved(a), facts.resolved(b)) == false) reject("the sizes {} and {} must be equal", a, b);
  return facts.equate(a, b);
}

void Site::set_shape(Shape shape, std::size_t output) {
  if (output >= results.size()) return;
  for (Dim& size : shape) {
    if (size.upper_bound() < 0) reject("a size of the result would be {}", size);
    if (size.lower_bound() < 0 && !follows_from_sizes(size)) size = Dim::fresh();
  }
  results[output].kind = Type::Kind::tensor;
  results[output].shape = std::move(shape);
}

void Site::set_all_shapes(const Shape& shape) {
  set_shape(shape);
  for (std::size_t output = 1; output < results.size(); ++output) set_shape(*results.front().shape, output);
}

void Site::set_dtype(DType dtype) {
  results.front().kind = Type::Kind::tensor;
  results.front().dtype = dtype;
}

std::optional<Ints> Site::tracked_sizes() const {
  const Type& result = results.front();
  if (!result.shape || !is_tracked(result.dtype)) return std::nullopt;
  std::optional<Ints> sizes = constant_sizes(*result.shape);
  return sizes && element_count(*result.shape).upper_bound() <= max_contents ? sizes : std::nullopt;
}

void Site::set_contents(Dims contents) {
  Type& result = results.front();
  if (!result.shape || !is_tracked(result.dtype) || std::ssize(contents) > max_contents) return;
  if (!std::ranges::all_of(*result.shape, &Dim::is_constant) || element_count(*result.shape) != std::ssize(contents))
    return;
  for (Dim& element : contents) element = wrapped(element, result.dtype);
  result.contents = std::move(contents);
}

std::size_t axis_in(std::int64_t axis, std::size_t rank) {
  const auto count = static_cast<std::int64_t>(rank);
  if (axis < -count || axis >= count) reject("there is no axis {} at rank {}", axis, rank);
  return axis < 0 ? axis + count : axis;
}

std::vector<bool> axis_mask(const Ints& axes, std::size_t rank) {
  std::vector<bool> listed(rank);
  for (const std::int64_t axis : axes) listed[axis_in(axis, rank)] = true;
  return listed;
}

Shape fresh_shape(std::size_t rank) {
  if (rank > max_elements) reject("the result cannot have that rank");
  Shape shape(rank);
  std::ranges::generate(shape, Dim::fresh);
  return shape;
}

Dim as_size(Dim number) { return follows_from_sizes(number) ? number : max(number, 0); }

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  for (std::size_t back = 1; back <= std::min(a.size(), b.size()); ++back) {
    const Dim x = a[a.size() - back];
    const Dim y = b[b.size() - back];
    if (x != y && equal(x, 1) == false && equal(y, 1) == false && equal(x, y) == false) {
      reject("{} does not broadcast with {}", shape_text(a), shape_text(b));
    }
    result[result.size() - back] = broadcast(x, y);
  }
  return result;
}

Shape concatenated(Shape front, std::span<const Dim> back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

Shape axes_between(const Shape& shape, std::size_t begin, std::size_t end) {
  if (begin > end || end > shape.size()) reject("{} has too few axes", shape_text(shape));
  return {shape.begin() + static_cast<std::ptrdiff_t>(begin), shape.begin() + static_cast<std::ptrdiff_t>(end)};
}

}  // namespace suture::inference

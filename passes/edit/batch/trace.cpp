#include "passes/edit/batch/trace.hpp"

#include <algorithm>

#include "ir/bodies.hpp"
#include "rewrite/builder/builder.hpp"
#include "rewrite/builder/shaping.hpp"

namespace suture::editing::batching {
namespace {

bool has_equal_groups(const Tensor& tensor, const Layout& layout, std::int64_t count) {
  if (bit_width(tensor.dtype()) < 8) return false;
  const auto group = [&](std::int64_t index) {
    return group_of(tensor, layout.axis, *layout.run.constant(), count, index);
  };
  const Tensor first = group(0);
  for (std::int64_t index = 1; index < count; ++index) {
    if (group(index) != first) return false;
  }
  return true;
}

/// `x` holds the same for each of `traced` samples, one after another along `axis`.
Val repeated(Val x, std::int64_t axis, std::int64_t traced, Val batch) {
  if (traced > 1) x = slice(x, axis, 0, floor_div(x.size(axis), traced));
  Vals counts(x.rank(), 1);
  counts[axis] = batch;
  return op(x.dim(axis) == 1 ? "Expand" : "Tile", {x, list(counts).to(DType::int64)});
}

}  // namespace

Trace::Trace(Graph& graph, std::int64_t traced, std::size_t input_axis) : traced_(traced), input_axis_(input_axis) {
  for (const Value* value : inputs_and_results(graph)) old_types_[value] = value->type;
}

const Type& Trace::old_type(const Value& value) const {
  const auto found = old_types_.find(&value);
  return found == old_types_.end() ? value.type : found->second;
}

const Shape& Trace::old_shape(const Value& value) const {
  const std::optional<Shape>& shape = old_type(value).shape;
  if (!shape) throw Blocked{"gives or takes what is no tensor of known rank. `suture simplify` may remove it"};
  return *shape;
}

std::optional<Ints> Trace::old_ints(const Value* value) const {
  if (value == nullptr || !old_type(*value).contents) return std::nullopt;
  return constant_sizes(*old_type(*value).contents);
}

const Layout* Trace::layout(const Value* value) const {
  const auto found = layouts_.find(value);
  return found == layouts_.end() ? nullptr : &found->second;
}

void Trace::set_counts_batch(const Value& value, bool counts) {
  counts_.erase(&value);
  if (counts) counts_.insert(&value);
}

void Trace::set_layout(Value& value, std::optional<Layout> layout) {
  if (layout) {
    layouts_[&value] = *layout;
    value.type = type_at(value, &*layout, probe);
  } else {
    layouts_.erase(&value);
    // The contents may hold the batch size, and stay.
    value.type.shape = old_type(value).shape;
  }
}

Type Trace::type_at(const Value& value, const Layout* layout, Dim batch) const {
  Type type = old_type(value);
  type.contents.reset();
  if (layout != nullptr) (*type.shape)[layout->axis] = floor_div((*type.shape)[layout->axis], traced_) * batch;
  return type;
}

std::optional<Layout> Trace::blocks(const Value& value, std::size_t axis) const {
  const std::optional<Dim> run = exact_quotient(old_shape(value).at(axis), traced_);
  return run && *run != 0 ? std::optional(Layout{axis, *run}) : std::nullopt;
}

std::vector<Layout> Trace::possible_layouts(const Value& value) const {
  if (const Layout* own = layout(&value)) return {*own};
  std::vector<Layout> layouts;
  for (std::size_t axis = 0; axis < old_shape(value).size(); ++axis) {
    if (const auto found = blocks(value, axis); found && (axis == 0 || found->run == 1)) layouts.push_back(*found);
  }
  std::ranges::stable_partition(layouts, [](const Layout& each) { return each.run == 1; });
  return layouts;
}

Rewrite Trace::repeat(const Use& use, const Layout& layout) const {
  return [use, axis = layout.axis, traced = traced_](Val batch) {
    // The reader may be the exit of a subgraph.
    Builder::current().move_to(*use.user);
    use.user->set_input(use.index, &repeated(Val::of(use.user->input(use.index)), axis, traced, batch).value());
  };
}

bool Trace::supply(Choice& choice, const Use& use, const Layout& wanted) const {
  const Value& value = *use.user->input(use.index);
  if (const Layout* own = layout(&value)) return *own == wanted;
  if (wanted.axis >= old_shape(value).size() || blocks(value, wanted.axis) != wanted) return false;
  const Tensor* constant = value.constant();
  if (traced_ > 1 && constant != nullptr && !has_equal_groups(*constant, wanted, traced_)) return false;
  choice.needs_run |= traced_ > 1 && constant == nullptr;
  choice.rewrites.push_back(repeat(use, wanted));
  return true;
}

std::optional<Dim> exact_quotient(Dim a, Dim b) {
  if (b == 0) return std::nullopt;
  const Dim quotient = floor_div(a, b);
  return quotient * b == a ? std::optional(quotient) : std::nullopt;
}

std::size_t from_front(std::int64_t axis, std::size_t rank) { return axis < 0 ? axis + rank : axis; }

Tensor group_of(const Tensor& tensor, std::size_t axis, std::int64_t run, std::int64_t count, std::int64_t index) {
  Ints shape = tensor.shape();
  std::size_t length = run * bit_width(tensor.dtype()) / 8;
  for (std::size_t later = axis + 1; later < shape.size(); ++later) length *= shape[later];
  const std::string all = tensor.bytes();
  std::string bytes;
  for (std::size_t at = index * length; at < all.size(); at += count * length) bytes.append(all, at, length);
  shape[axis] /= count;
  return Tensor::from_bytes(tensor.dtype(), std::move(shape), std::move(bytes));
}

}  // namespace suture::editing::batching

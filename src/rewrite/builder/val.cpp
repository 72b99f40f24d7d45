// Making Vals, and asking what they are.

#include "rewrite/builder/val.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "rewrite/builder/builder.hpp"
#include "rewrite/builder/list_limit.hpp"
#include "rewrite/builder/shaping.hpp"

namespace suture {
namespace {

using Kind = Val::Kind;

Val keep(Term term) { return Builder::current().keep(std::move(term)); }

/// A `prim::Constant`.
Val python_constant(const Node& node) {
  if (const auto* text = node.attribute<std::string>("value")) return *text;
  const auto* numbers = node.attribute<Tensor>("value");
  if (numbers == nullptr) return {};
  return numbers->shape().empty() ? Val(*numbers).as_number() : Val(Val(*numbers).elements());
}

bool gives_number(const Node& node, std::size_t index) {
  const Signature& signature = node.signature();
  if (signature.family != Signature::Family::torch || index >= signature.outputs.size()) return false;
  const Parameter& result = signature.outputs[index];
  using enum Parameter::Kind;
  return !result.is_list &&
         (result.kind == number || result.kind == integer || result.kind == real || result.kind == boolean);
}

/// The type of what holds the term, which for a complex one has the extra axis.
Type stored_type(const Term& term) {
  if (term.size_axis) {
    Type type = Type::tensor(DType::int64, Shape{});
    type.contents = {term.value->type.shape->at(*term.size_axis)};
    return type;
  }
  if (term.value != nullptr) return term.value->type;
  if (const auto* tensor = std::get_if<Tensor>(&term.literal)) return tensor->type();
  if (std::holds_alternative<double>(term.literal)) return Type::tensor(DType::float64, Shape{});
  const auto* flag = std::get_if<bool>(&term.literal);
  Type type = Type::tensor(flag != nullptr ? DType::boolean : DType::int64, Shape{});
  type.contents = {Dim(flag != nullptr ? std::int64_t{*flag} : std::get<std::int64_t>(term.literal))};
  return type;
}

}  // namespace

void decline(std::string reason) { throw Declined{std::move(reason)}; }

Val::Val(bool value) : Val(keep({.kind = Kind::number, .literal = value})) {}
Val::Val(double value) : Val(keep({.kind = Kind::number, .literal = value})) {}
Val Val::from_integer(std::int64_t value) { return keep({.kind = Kind::number, .literal = value}); }
Val::Val(const char* text) : Val(std::string(text)) {}
Val::Val(const std::string& text) : Val(keep({.kind = Kind::string, .literal = text})) {}
Val::Val(DType dtype) : Val(keep({.kind = Kind::dtype, .literal = dtype})) {}
Val::Val(const Ints& values) : Val(Vals(values.begin(), values.end())) {}
Val::Val(const Reals& values) : Val(Vals(values.begin(), values.end())) {}
Val::Val(const Vals& items) : Val(keep({.kind = Kind::list, .items = items})) {
  require_list_within_limit(items.size());
}

Val::Val(const Tensor& tensor) {
  const bool complex = suture::is_complex(tensor.dtype());
  *this = keep({.kind = Kind::tensor, .is_complex = complex, .literal = complex ? tensor.as_real() : tensor});
}

Val Val::record(std::string tag, Vals parts) {
  return keep({.kind = Kind::record, .literal = std::move(tag), .items = std::move(parts)});
}

Val Val::of(Value* value) {
  if (value == nullptr) return {};
  const Node* producer = value->producer();
  if (producer != nullptr && !producer->is_standard()) {
    if (producer->is("prim::Constant")) return python_constant(*producer);
    if (producer->is("prim::ListConstruct")) {
      Vals items;
      std::ranges::transform(producer->inputs(), std::back_inserter(items), Val::of);
      return items;
    }
    if (gives_number(*producer, value->index())) return keep({.kind = Kind::number, .value = value});
  }
  return keep({.kind = Kind::tensor, .value = value});
}

Val::Kind Val::kind() const { return term_ == nullptr ? Kind::none : term_->kind; }
bool Val::is_record(std::string_view tag) const {
  return kind() == Kind::record && std::get<std::string>(term_->literal) == tag;
}
bool Val::is_sequence() const {
  return is_tensor() && term_->value != nullptr && term_->value->type.kind == Type::Kind::sequence;
}
bool Val::is_complex() const { return term_ != nullptr && term_->is_complex; }

Node* Val::producer() const {
  return term_ != nullptr && term_->value != nullptr && !term_->size_axis ? term_->value->producer() : nullptr;
}

bool Val::is_same(Val other) const {
  if (term_ == other.term_) return true;
  if (kind() != other.kind()) return false;
  const Term& a = *term_;
  const Term& b = *other.term_;
  if (a.value != nullptr || b.value != nullptr)
    return a.value == b.value && a.size_axis == b.size_axis && a.is_complex == b.is_complex;
  return a.literal == b.literal && std::ranges::equal(a.items, b.items, [](Val x, Val y) { return x.is_same(y); });
}

Type Val::type() const {
  if (!is_tensor() && !is_number()) return {};
  Type type = stored_type(*term_);
  if (term_->is_complex) {
    type.dtype = complex_dtype(type.dtype);
    if (type.shape) type.shape->pop_back();
  }
  return type;
}

DType Val::dtype() const {
  if (!is_tensor() && !is_number()) decline(fmt::format("a tensor is needed, not {}", *this));
  const bool is_plain = term_->value != nullptr && !term_->size_axis && !term_->is_complex;
  const DType found = is_sequence() && term_->value->type.element ? term_->value->type.element->dtype
                      : is_plain                                  ? term_->value->type.dtype
                                                                  : type().dtype;
  if (found == DType::undefined) decline("the dtype of an argument is not known");
  return found;
}

bool Val::has_rank() const { return type().shape.has_value(); }

Shape Val::shape() const {
  if (!is_tensor() && !is_number()) decline(fmt::format("a tensor is needed, not {}", *this));
  std::optional<Shape> found = type().shape;
  if (!found) decline("the rank of an argument is not known");
  return std::move(*found);
}

int Val::rank() const { return static_cast<int>(shape().size()); }

std::int64_t Val::axis(std::int64_t axis) const {
  const std::int64_t count = std::max(rank(), 1);
  if (axis < -count || axis >= count) decline(fmt::format("{} has no axis {}", *this, axis));
  return axis < 0 ? axis + count : axis;
}

Dim Val::dim(std::int64_t axis) const {
  const auto index = static_cast<std::size_t>(this->axis(axis));
  const Shape sizes = shape();
  return sizes.empty() ? Dim(1) : sizes[index];
}

std::int64_t Val::fixed_dim(std::int64_t axis) const {
  const auto size = dim(axis).constant();
  if (!size) decline(fmt::format("axis {} of {} must have a fixed size", axis, *this));
  return *size;
}

Val Val::size(std::int64_t axis) const {
  if (is_tensor() && !has_rank() && !is_complex()) return op("Gather", {op("Shape", {*this}), axis}).as_number();
  if (const auto fixed = dim(axis).constant()) return *fixed;
  return keep({.kind = Kind::number, .value = term_->value, .size_axis = this->axis(axis)});
}

Vals Val::sizes() const {
  Vals found;
  for (int axis = 0, count = rank(); axis < count; ++axis) found.push_back(size(axis));
  return found;
}

Val Val::numel() const {
  if (!has_rank()) return op("Size", {*this}).as_number();
  const Shape sizes = shape();
  const auto dynamic = std::ranges::count_if(sizes, [](Dim size) { return !size.is_constant(); });
  return dynamic > 1 && !is_complex() ? op("Size", {*this}).as_number() : product(this->sizes());
}

Val Val::assume_shape(const Vals& sizes) const {
  Value* held = is_tensor() && !term_->size_axis ? term_->value : nullptr;
  // What holds inside a branch need not hold outside it.
  if (held == nullptr || &held->graph() != &Builder::current().graph() || held->constant() != nullptr) return *this;
  if (held->is_graph_input() && held->graph().parent() == nullptr) return *this;
  const Vals stored = is_complex() ? joined({sizes, {2}}) : sizes;
  std::optional<Shape>& shape = held->type.shape;
  if (shape && shape->size() != stored.size()) decline(fmt::format("{} does not have rank {}", *this, sizes.size()));
  if (!shape) std::ranges::generate(shape.emplace(stored.size()), Dim::fresh);
  for (std::size_t axis = 0; axis < stored.size(); ++axis) {
    const Dim size = stored[axis].symbolic();
    const bool is_size = size.is_constant() ? size.lower_bound() >= 0 : size.is_named() || size.lower_bound() >= 0;
    if (is_size && !(*shape)[axis].is_constant()) (*shape)[axis] = size;
  }
  return *this;
}

std::string format_as(Val val) {
  switch (val.kind()) {
    case Kind::none: return "None";
    case Kind::string: return fmt::format("{:?}", val.text());
    case Kind::dtype: return std::string(format_as(val.as_dtype()));
    case Kind::list: return fmt::format("[{}]", fmt::join(val.elements(), ", "));
    case Kind::record: return fmt::format("<{}>", std::get<std::string>(val.term()->literal));
    case Kind::tensor: return format_as(val.type());
    case Kind::number: break;
  }
  const auto& literal = val.term()->literal;
  if (const auto* flag = std::get_if<bool>(&literal)) return *flag ? "true" : "false";
  if (const auto* integer = std::get_if<std::int64_t>(&literal)) return std::to_string(*integer);
  if (const auto* real = std::get_if<double>(&literal)) return fmt::format("{}", *real);
  return val.symbolic().is_named() ? format_as(val.symbolic()) : "a number of run time";
}

}  // namespace suture

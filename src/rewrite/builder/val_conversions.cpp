// Turning one kind of Val into another, and into a value of the graph.

#include <fmt/format.h>

#include <algorithm>

#include "ir/elements.hpp"
#include "rewrite/builder/builder.hpp"
#include "rewrite/builder/promotion.hpp"
#include "rewrite/builder/shaping.hpp"

namespace suture {
namespace {

using Kind = Val::Kind;

Val with(const Term& term, Kind kind, bool is_complex) {
  Term changed = term;
  changed.kind = kind;
  changed.is_complex = is_complex;
  return Builder::current().keep(std::move(changed));
}

Val tensor_of(Value& value) { return Builder::current().keep({.kind = Kind::tensor, .value = &value}); }

bool is_literal(Val number) { return number.is_number() && number.term()->value == nullptr && !number.is_complex(); }

Val literals_as_tensor(const Vals& numbers, DType dtype) {
  const Ints shape{std::ssize(numbers)};
  return is_floating(dtype) ? Tensor::from_reals(dtype, shape, Val(numbers).reals())
                            : Tensor::from_ints(dtype, shape, Val(numbers).integers());
}

/// The tensor whose whole shape the numbers are, or null.
Value* shape_owner(const Vals& numbers) {
  const auto size = std::ranges::find_if(numbers, [](Val number) { return number.term()->size_axis.has_value(); });
  if (size == numbers.end()) return nullptr;
  Value* owner = size->term()->value;
  return std::ranges::equal(numbers, *owner->type.shape, {}, &Val::symbolic) ? owner : nullptr;
}

/// How many of the numbers from `first` on are literals, or the sizes of neighbouring axes of one tensor.
std::int64_t run_length(const Vals& numbers, std::int64_t first) {
  const Term& head = *numbers[first].term();
  std::int64_t length = 1;
  for (; first + length < std::ssize(numbers); ++length) {
    const Val next = numbers[first + length];
    const bool continues = head.size_axis
                               ? next.term()->value == head.value && next.term()->size_axis == *head.size_axis + length
                               : is_literal(numbers[first]) && is_literal(next);
    if (!continues) break;
  }
  return length;
}

Val list_as_tensor(const Vals& numbers, DType dtype) {
  for (const Val number : numbers) {
    if (!number.is_number() && !number.is_tensor())
      decline(fmt::format("{} stands where a list of numbers is needed", Val(numbers)));
  }
  if (std::ranges::all_of(numbers, is_literal)) return literals_as_tensor(numbers, dtype);
  if (Value* owner = shape_owner(numbers)) return op("Shape", {tensor_of(*owner)}).to(dtype);
  Vals pieces;
  for (std::int64_t first = 0, length = 0; first < std::ssize(numbers); first += length) {
    length = run_length(numbers, first);
    const Term& head = *numbers[first].term();
    if (head.size_axis) {
      pieces.push_back(
          op("Shape", {tensor_of(*head.value)}, {{"start", *head.size_axis}, {"end", *head.size_axis + length}})
              .to(dtype));
    } else if (is_literal(numbers[first])) {
      pieces.push_back(literals_as_tensor(sublist(numbers, first, first + length), dtype));
    } else {
      pieces.push_back(reshape(numbers[first].to(dtype), {1}));
    }
  }
  return concat(pieces, 0);
}

DType own_dtype(const Vals& numbers) {
  DType dtype = numbers.empty() ? DType::int64 : DType::boolean;
  for (const Val number : numbers) dtype = promote_types(dtype, number.dtype());
  return dtype;
}

Val to_complex(Val x, DType dtype) {
  if (x.is_complex()) return x.as_real().to(real_dtype(dtype)).as_complex();
  const Val real = unsqueeze(x.to(real_dtype(dtype)), {-1});
  return concat({real, full(real.sizes(), 0, real.dtype())}, -1).as_complex();
}

}  // namespace

Val Val::to(DType target) const {
  if (is_none()) return {};
  if (is_list()) return list_as_tensor(term_->items, target);
  if (suture::is_complex(target)) return to_complex(*this, target);
  if (is_complex()) decline("a complex value stands where a real one is needed");
  if (type().dtype == target) return as_tensor();
  const Tensor* held = term_->value != nullptr && !term_->size_axis ? term_->value->constant() : nullptr;
  if (term_->value == nullptr || (held != nullptr && held->element_count() == 1)) {
    const std::optional<Tensor> tensor = constant();
    if (tensor && tensor->has_numbers() && elements::convertible(target)) return tensor->cast(target);
  }
  return op("Cast", {as_tensor()}, {{"to", target}});
}

Val Val::as_tensor() const {
  if (is_tensor() || is_none()) return *this;
  if (is_list()) return to(own_dtype(term_->items));
  if (!is_number()) decline(fmt::format("{} stands where a tensor is needed", *this));
  return is_literal(*this) ? Val(*constant()) : with(*term_, Kind::tensor, is_complex());
}

Val Val::as_number() const {
  if (is_number() || is_none()) return *this;
  if (kind() == Kind::dtype) return integer();
  if (is_complex()) return with(*reshape(as_real(), {2}).to(DType::float64).term_, Kind::number, true);
  const DType own = dtype();
  const DType wide = is_floating(own) ? DType::float64 : own == DType::boolean ? own : DType::int64;
  if (const std::optional<Tensor> tensor = constant(); tensor && tensor->element_count() == 1) {
    return wide == DType::float64 ? Val(tensor->reals().front())
           : wide == DType::int64 ? Val(tensor->ints().front())
                                  : Val(tensor->ints().front() != 0);
  }
  return with(*reshape(*this, {}).to(wide).term_, Kind::number, false);
}

Val Val::as_real() const {
  if (!is_complex()) decline(fmt::format("{} stands where a complex tensor is needed", *this));
  return with(*term_, Kind::tensor, false);
}

Val Val::as_complex() const {
  if (is_complex() || !is_floating(dtype()) || rank() == 0 || equal(dim(-1), 2) == false) {
    decline(fmt::format("{} cannot be viewed as complex", *this));
  }
  if (!dim(-1).is_constant())
    return with(*op("Identity", {*this}).assume_shape(joined({sublist(sizes(), 0, -1), {2}})).term_, Kind::tensor,
                true);
  return with(*term_, Kind::tensor, true);
}

Value& Val::value() const {
  if (is_none()) decline("None stands where a tensor is needed");
  if (is_complex()) decline("ONNX has no operators for complex tensors, and no rule takes this one apart");
  if (!is_tensor()) return as_tensor().value();
  if (term_->size_axis) return op("Gather", {op("Shape", {tensor_of(*term_->value)}), *term_->size_axis}).value();
  if (term_->value != nullptr) return *term_->value;
  return Builder::current().graph().add_initializer("", std::get<Tensor>(term_->literal));
}

}  // namespace suture

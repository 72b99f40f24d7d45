// What a Val holds, where that is known before the model runs.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "ir/constant.hpp"
#include "ir/placeholder.hpp"
#include "ir/search.hpp"
#include "rewrite/builder/builder.hpp"
#include "rewrite/builder/shaping.hpp"

namespace suture {
namespace {

using Kind = Val::Kind;

/// Whether a few standard nodes compute the value from constants, so that evaluating it is cheap.
bool follows_from_constants(Value& value) {
  constexpr std::size_t max_nodes = 64;
  constexpr std::int64_t max_elements = 1 << 16;
  std::size_t node_count = 0;
  bool is_cheap = true;
  depth_first<Value>({&value}, [&](const Value& each) {
    const Node* node = each.producer();
    is_cheap &= !each.type.shape || element_count(*each.type.shape).constant() <= max_elements;
    if (each.constant() != nullptr) return std::vector<Value*>();
    is_cheap = is_cheap && node != nullptr && ++node_count <= max_nodes && node->is_standard() &&
               node->subgraphs().empty() && !is_random(*node);
    return is_cheap ? operands(*node) : std::vector<Value*>();
  });
  return is_cheap;
}

std::optional<Tensor> constant_of(Value& value) {
  if (std::optional<Tensor> tensor = known_tensor(value)) return tensor;
  const auto& evaluate = Builder::current().context().evaluate;
  return evaluate && value.type.is_tensor() && follows_from_constants(value) ? evaluate(value) : std::nullopt;
}

Tensor known(Val val) {
  std::optional<Tensor> tensor = val.is_complex() ? std::nullopt : val.constant();
  if (!tensor || !tensor->has_numbers()) decline(fmt::format("{} stands where a constant is needed", val));
  return std::move(*tensor);
}

Tensor known_single(Val val) {
  Tensor tensor = known(val);
  if (tensor.element_count() != 1) decline(fmt::format("{} stands where one number is needed", val));
  return tensor;
}

}  // namespace

bool Val::is_constant() const {
  if (is_list()) return std::ranges::all_of(term_->items, &Val::is_constant);
  if (kind() == Kind::record) return false;
  return is_none() || term_->value == nullptr || constant().has_value();
}

std::optional<Tensor> Val::constant() const {
  if (is_list()) {
    const bool all_numbers =
        std::ranges::all_of(term_->items, [](Val item) { return item.is_number() && item.is_constant(); });
    return all_numbers ? as_tensor().constant() : std::nullopt;
  }
  if ((!is_tensor() && !is_number()) || term_->size_axis) return std::nullopt;
  if (is_complex()) {
    const std::optional<Tensor> parts = as_real().constant();
    if (!parts || is_half(parts->dtype())) return std::nullopt;
    return Tensor::deferred(dtype(), Ints(parts->shape().begin(), parts->shape().end() - 1),
                            [parts] { return parts->bytes(); });
  }
  if (term_->value != nullptr) return constant_of(*term_->value);
  if (const auto* tensor = std::get_if<Tensor>(&term_->literal)) return *tensor;
  if (const auto* value = std::get_if<double>(&term_->literal)) return Tensor::from_reals(DType::float64, {}, {*value});
  return Tensor::from_ints(dtype(), {}, {integer()});
}

Dim Val::symbolic() const {
  const Type own = type();
  return own.contents && own.contents->size() == 1 ? own.contents->front() : Dim::unknown();
}

bool Val::is(double value) const {
  if (is_complex() || (!is_number() && !is_tensor())) return false;
  const Type own = type();
  if (!own.shape || element_count(*own.shape) != Dim(1)) return false;
  const std::optional<Tensor> tensor = constant();
  return tensor && tensor->has_numbers() && tensor->reals().front() == value;
}

bool Val::boolean() const { return real() != 0; }

std::int64_t Val::integer() const {
  if (is_none()) decline("None stands where a number is needed");
  if (const auto* flag = std::get_if<bool>(&term_->literal)) return *flag ? 1 : 0;
  if (const auto* value = std::get_if<std::int64_t>(&term_->literal)) return *value;
  if (kind() == Kind::dtype) return torch_scalar_type(as_dtype()).value_or(-1);
  const Tensor tensor = known_single(*this);
  if (is_floating(tensor.dtype()) && std::trunc(tensor.reals().front()) != tensor.reals().front()) {
    decline(fmt::format("{} stands where an integer is needed", *this));
  }
  return tensor.ints().front();
}

double Val::real() const {
  if (is_none()) decline("None stands where a number is needed");
  if (const auto* value = std::get_if<double>(&term_->literal)) return *value;
  if (term_->value == nullptr && !std::holds_alternative<Tensor>(term_->literal)) return static_cast<double>(integer());
  return known_single(*this).reals().front();
}

Ints Val::integers() const {
  if (is_tensor()) return known(*this).ints();
  Ints values;
  std::ranges::transform(elements(), std::back_inserter(values), &Val::integer);
  return values;
}

Reals Val::reals() const {
  if (is_tensor()) return known(*this).reals();
  Reals values;
  std::ranges::transform(elements(), std::back_inserter(values), &Val::real);
  return values;
}

const std::string& Val::text() const {
  if (!is_string()) decline(fmt::format("{} stands where a string is needed", *this));
  return std::get<std::string>(term_->literal);
}

DType Val::as_dtype() const {
  if (kind() == Kind::dtype) return std::get<DType>(term_->literal);
  const std::optional<DType> found = dtype_from_torch(integer());
  if (!found) decline(fmt::format("ONNX has no dtype for PyTorch's scalar type {}", integer()));
  return *found;
}

Vals Val::elements() const {
  if (is_none()) return {};
  if (is_list() || kind() == Kind::record) return term_->items;
  if (is_number()) return {*this};
  Vals items;
  if (is_sequence()) {
    if (producer() == nullptr || !producer()->is("SequenceConstruct"))
      decline("the length of a list is known only at run time");
    std::ranges::transform(producer()->inputs(), std::back_inserter(items), Val::of);
    return items;
  }
  if (rank() == 0) return {as_number()};
  if (rank() != 1 || !dim(0).is_constant())
    decline(fmt::format("{} stands where a list of known length is needed", *this));
  if (const std::optional<Tensor> tensor = is_complex() ? std::nullopt : constant()) {
    if (is_floating(dtype())) return Val(tensor->reals()).elements();
    for (const std::int64_t value : tensor->ints())
      items.push_back(dtype() == DType::boolean ? Val(value != 0) : Val(value));
    return items;
  }
  for (std::int64_t index = 0; index < fixed_dim(0); ++index) items.push_back(gather(*this, 0, index).as_number());
  return items;
}

}  // namespace suture

#include "rewrite/builder/onnx_call.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "analysis/shapes/infer.hpp"
#include "ir/placeholder.hpp"
#include "rewrite/builder/builder.hpp"
#include "rewrite/builder/promotion.hpp"

namespace suture {
namespace {

using Kind = Parameter::Kind;

bool admits(const Parameter& parameter, DType dtype) { return std::ranges::binary_search(parameter.dtypes, dtype); }

/// Whether the argument has no dtype of its own, and so takes one from its place.
bool is_untyped(Val argument) {
  return argument.is_number() || (argument.is_list() && std::ranges::none_of(argument.elements(), &Val::is_tensor));
}

/// The inputs of a node, each with its parameter.
class Inputs {
 public:
  Inputs(const Signature& signature, const Vals& arguments) : signature_(&signature) {
    for (const Val argument : arguments) {
      const bool spreads = parameter(vals_.size()).variadic && argument.is_list() && !is_untyped(argument);
      std::ranges::copy(spreads ? argument.elements() : Vals{argument}, std::back_inserter(vals_));
    }
  }

  void set(std::size_t index, Val argument) {
    vals_.resize(std::max(vals_.size(), index + 1));
    vals_[index] = argument;
  }

  bool are_all_numbers() const { return !vals_.empty() && std::ranges::all_of(vals_, &Val::is_number); }

  std::vector<Value*> values() const {
    std::vector<Value*> found;
    for (std::size_t index = 0; index < std::max(vals_.size(), signature_->inputs.size()); ++index) {
      if (index < vals_.size() && !vals_[index].is_none()) {
        found.resize(index);
        found.push_back(&typed(index).value());
      } else if (!parameter(index).optional && !parameter(index).variadic) {
        decline(fmt::format("{} needs its input {}", signature_->name, parameter(index).name));
      }
    }
    return found;
  }

 private:
  const Parameter& parameter(std::size_t index) const {
    const Parameter* found = signature_->input_at(index);
    if (found == nullptr)
      decline(fmt::format("{} takes at most {} inputs", signature_->name, signature_->inputs.size()));
    return *found;
  }

  /// The arguments that must have the same dtype as the one at `index`.
  Vals siblings(std::size_t index) const {
    const std::string& variable = parameter(index).type_variable;
    if (variable.empty()) return {vals_[index]};
    Vals found;
    for (std::size_t other = 0; other < vals_.size() && found.size() < 8; ++other) {
      if (!vals_[other].is_none() && parameter(other).type_variable == variable) found.push_back(vals_[other]);
    }
    return found;
  }

  DType dtype_for(std::size_t index) const {
    const Vals group = siblings(index);
    for (const Val sibling : group) {
      if (sibling.is_tensor()) return sibling.dtype();
    }
    if (signature_->op_type == "Pow" && index == 1 && vals_[0].is_tensor() && is_floating(vals_[0].dtype()))
      return vals_[0].dtype();
    const bool is_empty = group.size() == 1 && group[0].is_list() && group[0].elements().empty();
    const DType own = is_empty ? DType::int64 : result_type(group);
    const DType real = are_all_numbers() ? DType::float64 : DType::float32;
    for (const DType dtype :
         {own == DType::float32 ? real : own, is_floating(own) ? real : DType::int64, real, DType::float32}) {
      if (admits(parameter(index), dtype)) return dtype;
    }
    return parameter(index).dtypes.empty() ? own : parameter(index).dtypes.front();
  }

  Val typed(std::size_t index) const {
    const Val argument = vals_[index];
    if (argument.is_list() && parameter(index).dtypes.empty()) return op("SequenceConstruct", argument.elements());
    if (argument.is_tensor()) {
      const DType own = argument.type().dtype;
      for (const Val sibling : siblings(index)) {
        const DType other = sibling.is_tensor() ? sibling.type().dtype : DType::undefined;
        if (own != other && own != DType::undefined && other != DType::undefined) {
          decline(fmt::format("{} would mix {} and {}", signature_->name, other, own));
        }
      }
      return argument;
    }
    const DType dtype = dtype_for(index);
    for (const Val number : argument.elements()) {
      const bool may_have_fraction =
          is_floating(number.dtype()) && (!number.is_constant() || std::trunc(number.real()) != number.real());
      if (may_have_fraction && !is_floating(dtype))
        decline(fmt::format("{} would take {} as {}", signature_->name, number, dtype));
    }
    return argument.to(dtype);
  }

  const Signature* signature_;
  Vals vals_;
};

Kind natural_kind(Val value) {
  if (value.is_list()) {
    Kind kind = Kind::integer;
    for (const Val item : value.elements()) kind = natural_kind(item) == Kind::integer ? kind : natural_kind(item);
    return kind;
  }
  if (value.is_string()) return Kind::string;
  if (value.is_tensor()) return Kind::tensor;
  if (value.kind() == Val::Kind::dtype) return Kind::dtype;
  return is_floating(value.dtype()) ? Kind::real : Kind::integer;
}

AttributeValue as_attribute(Val value, Kind kind, bool is_list) {
  if (value.kind() == Val::Kind::dtype) return static_cast<std::int64_t>(value.as_dtype());
  switch (kind) {
    case Kind::real: return is_list ? AttributeValue(value.reals()) : AttributeValue(value.real());
    case Kind::string: {
      if (!is_list) return value.text();
      std::vector<std::string> texts;
      std::ranges::transform(value.elements(), std::back_inserter(texts), &Val::text);
      return texts;
    }
    case Kind::tensor: {
      std::optional<Tensor> tensor = value.constant();
      if (!tensor) decline(fmt::format("{} stands where a constant is needed", value));
      return std::move(*tensor);
    }
    default: return is_list ? AttributeValue(value.integers()) : AttributeValue(value.integer());
  }
}

/// Small integer and bool results steer later rules, so they are worked out now.
std::optional<Tensor> known_result(const Node& node) {
  if (node.outputs().size() != 1) return std::nullopt;
  const Type& type = node.output().type;
  if (!type.is_ranked() || is_floating(type.dtype)) return std::nullopt;
  const bool is_known = type.contents && constant_sizes(*type.contents);
  const bool is_from_reals = type.shape->size() <= 1 && element_count(*type.shape).upper_bound() <= 8 &&
                             node.input(0) != nullptr && is_floating(node.input(0)->type.dtype);
  return is_known || is_from_reals ? Val::of(&node.output()).constant() : std::nullopt;
}

}  // namespace

const Signature* standard_operator(std::string_view name) {
  const std::size_t separator = name.find("::");
  if (separator == std::string_view::npos) {
    const Signature* signature = onnx_signature(name);
    return signature != nullptr ? signature : onnx_signature(name, newest_opset());
  }
  const std::string_view domain = name.substr(0, separator);
  return domain.starts_with("ai.onnx") ? onnx_signature(name.substr(separator + 2), newest_opset(domain), domain)
                                       : nullptr;
}

Vals build_onnx_node(const Signature& signature, const Vals& arguments, const Keywords& keywords, std::size_t count) {
  Inputs inputs(signature, arguments);
  std::vector<Attribute> attributes;
  for (const auto& [name, value] : keywords) {
    if (const auto index = signature.input_index(name)) {
      inputs.set(*index, value);
    } else if (const Parameter* declared = signature.attribute(name)) {
      if (!value.is_none()) attributes.push_back({name, as_attribute(value, declared->kind, declared->is_list)});
    } else {
      decline(fmt::format("{} has no argument {}", signature.name, name));
    }
  }
  for (const Parameter& declared : signature.attributes) {
    if (!declared.optional && std::ranges::find(attributes, declared.name, &Attribute::name) == attributes.end()) {
      decline(fmt::format("{} needs its attribute {}", signature.name, declared.name));
    }
  }

  const auto required = static_cast<std::size_t>(std::ranges::count(signature.outputs, false, &Parameter::optional));
  if (count > signature.outputs.size() && !signature.outputs.back().variadic) {
    decline(fmt::format("{} does not have {} results", signature.name, count));
  }
  Node& node = Builder::current().insert(signature, inputs.values(), std::max(count, required));
  node.attributes = std::move(attributes);
  if (const auto contradiction = infer_node(node)) decline(fmt::format("{}: {}", signature.name, *contradiction));

  Vals results;
  if (const std::optional<Tensor> known = known_result(node)) {
    node.graph().erase(node);
    results.emplace_back(*known);
  } else {
    std::ranges::transform(node.outputs(), std::back_inserter(results), Val::of);
  }
  const bool stays_number = inputs.are_all_numbers() && !node.is("Cast") && results[0].type().shape == Shape{};
  if (stays_number) results[0] = results[0].as_number();
  return results;
}

Value& placeholder_value(Val argument) {
  PlaceholderWriter writer(Builder::current().position());
  switch (argument.kind()) {
    case Val::Kind::none: return writer.none();
    case Val::Kind::string: return writer.string(argument.text());
    case Val::Kind::dtype: return writer.integer(argument.integer());
    case Val::Kind::list:
    case Val::Kind::record: {
      std::vector<Value*> items;
      for (const Val item : argument.elements()) items.push_back(&placeholder_value(item));
      return writer.list(std::move(items));
    }
    case Val::Kind::number:
      if (const std::optional<Tensor> number = argument.constant()) return writer.numbers(*number);
      break;
    case Val::Kind::tensor: break;
  }
  return argument.is_complex() ? writer.node("aten::view_as_complex", "", {&argument.as_real().value()}).output()
                               : argument.value();
}

Node& build_placeholder(const Signature& signature, const Vals& arguments, const Keywords& keywords,
                        std::size_t count) {
  const bool is_torch = is_torch_domain(signature.domain);
  std::vector<Value*> inputs;
  for (const Val argument : arguments) {
    const bool is_plain = argument.is_tensor() || is_untyped(argument);
    if (is_torch || (!is_plain && !argument.is_none()) || argument.is_complex()) {
      inputs.push_back(&placeholder_value(argument));
    } else {
      inputs.push_back(
          argument.is_none()
              ? nullptr
              : &argument.to(argument.is_tensor() ? argument.type().dtype : result_type({argument})).value());
    }
  }
  Node& node = Builder::current().insert(signature, std::move(inputs), count);
  for (const auto& [name, value] : keywords) {
    if (!value.is_none()) node.set_attribute(name, as_attribute(value, natural_kind(value), value.is_list()));
  }
  return node;
}

Val attribute_as_val(const AttributeValue& value, const Parameter* declared) {
  return std::visit(
      [&]<class Held>(const Held& held) -> Val {
        if constexpr (std::is_same_v<Held, std::int64_t>) {
          const std::optional<DType> dtype =
              declared != nullptr && declared->kind == Kind::dtype ? dtype_from_onnx(held) : std::nullopt;
          return dtype ? Val(*dtype) : Val(held);
        } else if constexpr (std::is_same_v<Held, std::vector<std::string>>) {
          return Vals(held.begin(), held.end());
        } else if constexpr (std::is_convertible_v<Held, Val>) {
          return held;
        } else {
          decline("an attribute is of a kind that rules cannot read");
        }
      },
      value);
}

}  // namespace suture

#include "passes/repair/attribute_kinds.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "diagnostics/example_recorder.hpp"
#include "ir/constant.hpp"

namespace suture {
namespace {

using Kind = Parameter::Kind;
using Strings = std::vector<std::string>;

template <class One, class Many>
bool holds(const AttributeValue& value, const Parameter& parameter) {
  return parameter.is_list ? std::holds_alternative<Many>(value) : std::holds_alternative<One>(value);
}

bool fits(const AttributeValue& value, const Parameter& parameter) {
  if (std::holds_alternative<AttributeReference>(value)) return true;
  switch (parameter.kind) {
    case Kind::integer:
    case Kind::dtype: return holds<std::int64_t, Ints>(value, parameter);
    case Kind::real: return holds<double, Reals>(value, parameter);
    case Kind::string: return holds<std::string, Strings>(value, parameter);
    case Kind::tensor: return std::holds_alternative<Tensor>(value);
    default: return true;
  }
}

template <class One, class Many>
std::optional<AttributeValue> one_or_many(Many items, const Parameter& parameter) {
  if (parameter.is_list) return items;
  return items.size() == 1 ? std::optional<AttributeValue>(One(items.front())) : std::nullopt;
}

std::optional<AttributeValue> converted(const AttributeValue& value, const Parameter& parameter) {
  if (const auto* name = std::get_if<std::string>(&value); name != nullptr && parameter.kind == Kind::dtype) {
    const auto dtype = parse_dtype(*name);
    return dtype ? std::optional<AttributeValue>(static_cast<std::int64_t>(*dtype)) : std::nullopt;
  }
  const std::optional<Tensor> tensor = tensor_of(value);
  if (!tensor || parameter.kind == Kind::tensor) return tensor;
  if (parameter.kind == Kind::string) {
    return tensor->dtype() == DType::string ? one_or_many<std::string>(tensor->strings(), parameter) : std::nullopt;
  }
  if (!tensor->has_numbers()) return std::nullopt;
  if (parameter.kind == Kind::real) return one_or_many<double>(tensor->reals(), parameter);
  const auto is_whole = [](double number) { return std::trunc(number) == number && std::abs(number) <= 0x1p24; };
  if (is_floating(tensor->dtype()) && !std::ranges::all_of(tensor->reals(), is_whole)) return std::nullopt;
  return one_or_many<std::int64_t>(tensor->ints(), parameter);
}

void remove_repeats(Node& node, FaultLog& log) {
  for (auto later = node.attributes.begin(); later != node.attributes.end();) {
    const auto first = std::ranges::find(node.attributes, later->name, &Attribute::name);
    if (first == later) {
      ++later;
      continue;
    }
    const std::string problem = fmt::format("it has the attribute {} twice", later->name);
    if (*first == *later) {
      log.repair(fault::malformed_node, place_of(node), problem);
    } else {
      log.refuse(fault::malformed_node, place_of(node), problem + ", with two values. Remove one of them.");
    }
    later = node.attributes.erase(later);
  }
}

}  // namespace

void repair_attribute_kinds(Node& node, FaultLog& log) {
  remove_repeats(node, log);
  for (Attribute& attribute : node.attributes) {
    const Parameter* parameter = node.signature().attribute(attribute.name);
    if (parameter == nullptr || fits(attribute.value, *parameter)) continue;
    const std::string problem = fmt::format("attribute {} is of the wrong type", attribute.name);
    if (auto value = converted(attribute.value, *parameter)) {
      log.repair(fault::attribute_type, place_of(node), problem);
      const RecordedExample example(log.examples(), fault::attribute_type.name, node);
      attribute.value = std::move(*value);
    } else {
      log.refuse(fault::attribute_type, place_of(node), problem + ", and cannot be converted. Export the model again.");
    }
  }
}

}  // namespace suture

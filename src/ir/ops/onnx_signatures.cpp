// Signatures of the standard operators, made on first use from ONNX's schemas.

#include <onnx/defs/schema.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <set>

#include "ir/ops/signature.hpp"

namespace suture {
namespace {

using onnx::AttributeProto;
using onnx::OpSchema;

Parameter from_formal(const OpSchema::FormalParameter& formal) {
  Parameter parameter;
  parameter.name = formal.GetName();
  parameter.kind = Parameter::Kind::tensor;
  parameter.optional = formal.GetOption() == OpSchema::Optional;
  parameter.variadic = formal.GetOption() == OpSchema::Variadic;
  const bool is_fixed = formal.GetTypeStr().find('(') != std::string::npos;
  if (!is_fixed && formal.GetIsHomogeneous()) parameter.type_variable = formal.GetTypeStr();
  for (const onnx::DataType type : formal.GetTypes()) {
    constexpr std::string_view prefix = "tensor(";
    if (!type->starts_with(prefix)) continue;
    const auto dtype = parse_dtype(type->substr(prefix.size(), type->size() - prefix.size() - 1));
    if (dtype) parameter.dtypes.push_back(*dtype);
  }
  std::ranges::sort(parameter.dtypes);
  return parameter;
}

std::optional<AttributeValue> default_of(const AttributeProto& proto) {
  switch (proto.type()) {
    case AttributeProto::INT: return proto.i();
    case AttributeProto::FLOAT: return double{proto.f()};
    case AttributeProto::STRING: return proto.s();
    case AttributeProto::INTS: return Ints(proto.ints().begin(), proto.ints().end());
    case AttributeProto::FLOATS: return Reals(proto.floats().begin(), proto.floats().end());
    case AttributeProto::STRINGS: return std::vector<std::string>(proto.strings().begin(), proto.strings().end());
    default: return std::nullopt;
  }
}

Parameter::Kind kind_of(const OpSchema::Attribute& attribute) {
  using Kind = Parameter::Kind;
  if (attribute.type == AttributeProto::INT &&
      std::set<std::string_view>{"to", "dtype", "output_dtype", "output_datatype"}.contains(attribute.name)) {
    return Kind::dtype;
  }
  switch (attribute.type) {
    case AttributeProto::INT:
    case AttributeProto::INTS: return Kind::integer;
    case AttributeProto::FLOAT:
    case AttributeProto::FLOATS: return Kind::real;
    case AttributeProto::STRING:
    case AttributeProto::STRINGS: return Kind::string;
    case AttributeProto::TENSOR: return Kind::tensor;
    case AttributeProto::GRAPH: return Kind::graph;
    default: return Kind::any;
  }
}

Parameter from_attribute(const OpSchema::Attribute& attribute) {
  Parameter parameter;
  parameter.name = attribute.name;
  parameter.kind = kind_of(attribute);
  parameter.is_list = attribute.type == AttributeProto::INTS || attribute.type == AttributeProto::FLOATS ||
                      attribute.type == AttributeProto::STRINGS;
  parameter.optional = !attribute.required;
  parameter.default_value = default_of(attribute.default_value);
  return parameter;
}

Signature from_schema(const OpSchema& schema) {
  Signature signature = open_signature(schema.domain(), schema.Name());
  signature.family = Signature::Family::onnx;
  signature.since_version = schema.since_version();
  signature.deprecated = schema.Deprecated();
  std::ranges::transform(schema.inputs(), std::back_inserter(signature.inputs), from_formal);
  std::ranges::transform(schema.outputs(), std::back_inserter(signature.outputs), from_formal);
  for (const auto& [name, attribute] : schema.attributes()) signature.attributes.push_back(from_attribute(attribute));
  std::ranges::sort(signature.attributes, {}, &Parameter::name);
  return signature;
}

}  // namespace

const Signature* onnx_signature(std::string_view op_type, int opset, std::string_view domain) {
  static std::mutex mutex;
  static std::map<const OpSchema*, Signature> made;
  const OpSchema* schema = onnx::OpSchemaRegistry::Schema(std::string(op_type), opset, std::string(domain));
  if (schema == nullptr) return nullptr;
  const std::scoped_lock lock(mutex);
  auto found = made.find(schema);
  if (found == made.end()) found = made.emplace(schema, from_schema(*schema)).first;
  return &found->second;
}

int newest_opset(std::string_view domain) {
  const auto& ranges = onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map();
  const auto found = ranges.find(std::string(domain));
  return found == ranges.end() ? 0 : found->second.second;
}

std::vector<std::string> onnx_operator_names() {
  std::vector<std::string> names;
  for (const OpSchema& schema : onnx::OpSchemaRegistry::get_all_schemas()) {
    if (schema.domain().empty()) names.push_back(schema.Name());
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace suture

#include "formats/onnx/decode_values.hpp"

#include <algorithm>
#include <array>

#include "support/fail.hpp"
#include "support/spelling.hpp"

namespace suture {
namespace {

using onnx::AttributeProto;
using onnx::TensorProto;
using onnx::TypeProto;

/// The low `width` bytes of each item.
template <class Items>
std::string packed(const Items& items, std::size_t width) {
  std::string bytes;
  bytes.reserve(items.size() * width);
  for (const auto& item : items) bytes.append(reinterpret_cast<const char*>(&item), width);
  return bytes;
}

/// The field that holds the elements of a tensor without raw data.
int typed_field(DType dtype) {
  switch (real_dtype(dtype)) {
    case DType::float32: return TensorProto::kFloatDataFieldNumber;
    case DType::float64: return TensorProto::kDoubleDataFieldNumber;
    case DType::int64: return TensorProto::kInt64DataFieldNumber;
    case DType::uint32:
    case DType::uint64: return TensorProto::kUint64DataFieldNumber;
    default: return TensorProto::kInt32DataFieldNumber;
  }
}

std::string typed_bytes(const TensorProto& proto, DType dtype) {
  const std::size_t width = std::max(bit_width(real_dtype(dtype)) / 8, 1);
  switch (typed_field(dtype)) {
    case TensorProto::kFloatDataFieldNumber: return packed(proto.float_data(), width);
    case TensorProto::kDoubleDataFieldNumber: return packed(proto.double_data(), width);
    case TensorProto::kInt64DataFieldNumber: return packed(proto.int64_data(), width);
    case TensorProto::kUint64DataFieldNumber: return packed(proto.uint64_data(), width);
    default: return packed(proto.int32_data(), width);
  }
}

const std::string* entry(const TensorProto& proto, std::string_view key) {
  const auto& entries = proto.external_data();
  const auto found = std::ranges::find(entries, key, &onnx::StringStringEntryProto::key);
  return found == entries.end() ? nullptr : &found->value();
}

std::optional<std::uint64_t> to_count(const std::string& text) {
  const std::int64_t count = parse_number<std::int64_t>(text).value_or(-1);
  if (count < 0) return std::nullopt;
  return count;
}

/// A stand-in for missing weights, so that the rest of the model can still be examined.
/// No file confirms its size, so it refuses to produce more than a few zeros.
Tensor absent_tensor(DType dtype, Ints shape, const std::string& name) {
  constexpr std::uint64_t max_zeros = 16 << 20;
  const std::uint64_t size = Tensor::deferred(dtype, shape, {}).byte_count();
  return Tensor::deferred(dtype, std::move(shape), [size, name] {
    if (size <= max_zeros) return std::string(size, '\0');
    fail(Status::file,
         "the external data of tensor '{}' is missing or cut short. Put it beside the model, or name it with --data.",
         name);
  });
}

AttributeProto::AttributeType type_declared_by(const Parameter& parameter) {
  switch (parameter.kind) {
    case Parameter::Kind::real: return parameter.is_list ? AttributeProto::FLOATS : AttributeProto::FLOAT;
    case Parameter::Kind::string: return parameter.is_list ? AttributeProto::STRINGS : AttributeProto::STRING;
    default: return parameter.is_list ? AttributeProto::INTS : AttributeProto::INT;
  }
}

/// For an attribute without a type. Writers of proto3 also leave out a value that is zero or empty.
AttributeProto::AttributeType type_held_by(const AttributeProto& proto, const Parameter* declared) {
  if (proto.has_f()) return AttributeProto::FLOAT;
  if (proto.has_i()) return AttributeProto::INT;
  if (proto.has_s()) return AttributeProto::STRING;
  if (proto.has_t()) return AttributeProto::TENSOR;
  if (proto.has_tp()) return AttributeProto::TYPE_PROTO;
  if (proto.has_sparse_tensor()) return AttributeProto::SPARSE_TENSOR;
  if (!proto.floats().empty()) return AttributeProto::FLOATS;
  if (!proto.ints().empty()) return AttributeProto::INTS;
  if (!proto.strings().empty()) return AttributeProto::STRINGS;
  if (!proto.tensors().empty()) return AttributeProto::TENSORS;
  return declared != nullptr ? type_declared_by(*declared) : AttributeProto::INT;
}

}  // namespace

void ValueDecoder::parse(std::string_view bytes, google::protobuf::MessageLite& proto) const {
  if (proto.ParseFromString(bytes)) return;
  fail_as_damaged(file_, fmt::format("a part of it cannot be parsed, or nests graphs over {} deep", max_graph_depth));
}

Tensor ValueDecoder::tensor(const TensorProto& proto) {
  const DType dtype = dtype_from_onnx(proto.data_type()).value_or(DType::undefined);
  if (dtype == DType::undefined || proto.has_segment()) {
    fail_as_damaged(
        file_, fmt::format("tensor '{}' is in segments, or of no known dtype ({})", proto.name(), proto.data_type()));
  }
  Ints shape(proto.dims().begin(), proto.dims().end());
  if (dtype == DType::string) {
    return Tensor::from_strings(std::move(shape), {proto.string_data().begin(), proto.string_data().end()});
  }
  if (proto.data_location() == TensorProto::EXTERNAL || entry(proto, Skeleton::key) != nullptr) {
    return stored_tensor(proto, dtype, std::move(shape));
  }
  return Tensor::from_bytes(dtype, std::move(shape),
                            proto.raw_data().empty() ? typed_bytes(proto, dtype) : proto.raw_data());
}

Tensor ValueDecoder::stored_tensor(const TensorProto& proto, DType dtype, Ints shape) {
  const Tensor absent = absent_tensor(dtype, shape, proto.name());
  const auto expect = [&](bool holds, std::string_view problem) {
    if (!holds) fail_as_damaged(file_, fmt::format("tensor '{}' {}", proto.name(), problem));
  };
  constexpr std::string_view wrong_size = "has more or fewer bytes than its shape needs";
  if (const std::string* number = entry(proto, Skeleton::key)) {
    const std::uint64_t index = to_count(*number).value_or(skeleton_.weights.size());
    expect(index < skeleton_.weights.size(), "has no data");
    const auto& [field, range] = skeleton_.weights[index];
    expect(field == TensorProto::kRawDataFieldNumber || field == typed_field(dtype), "has data of another dtype");
    expect(range.length == absent.byte_count(), wrong_size);
    return Tensor::from_file(dtype, std::move(shape), range);
  }
  const std::string* location = entry(proto, "location");
  const std::string* offset = entry(proto, "offset");
  const std::string* length = entry(proto, "length");
  const auto start = offset != nullptr ? to_count(*offset) : 0;
  expect(location != nullptr && start.has_value(), "does not say where its data is");
  expect(length == nullptr || *length == "0" || to_count(*length) == absent.byte_count(), wrong_size);
  const auto range = external_.range(*location, *start, absent.byte_count());
  return range ? Tensor::from_file(dtype, std::move(shape), *range) : absent;
}

Dim ValueDecoder::dim(const onnx::TensorShapeProto::Dimension& proto, bool& has_negative) {
  if (proto.has_dim_value() && proto.dim_value() >= 0) return proto.dim_value();
  has_negative |= proto.has_dim_value();
  // Converters write these for every size that they do not know, so two of them need not be equal.
  constexpr auto blanks = std::to_array<std::string_view>({"", "?", "*", "-1", "None"});
  if (std::ranges::find(blanks, proto.dim_param()) != blanks.end()) return Dim::fresh();
  const auto [symbol, is_new] = symbols_.try_emplace(proto.dim_param());
  if (is_new) symbol->second = Dim::symbol(proto.dim_param());
  return symbol->second;
}

Type ValueDecoder::type(const TypeProto& proto, bool& has_negative) {
  const auto dtype_of = [](int number) { return dtype_from_onnx(number).value_or(DType::undefined); };
  const auto tensor_of = [&](const auto& described, Type::Kind kind) {
    Type result = Type::tensor(dtype_of(described.elem_type()));
    result.kind = kind;
    if (described.has_shape()) result.shape.emplace().reserve(described.shape().dim_size());
    for (const auto& each : described.shape().dim()) result.shape->push_back(dim(each, has_negative));
    return result;
  };
  switch (proto.value_case()) {
    case TypeProto::kTensorType: return tensor_of(proto.tensor_type(), Type::Kind::tensor);
    case TypeProto::kSparseTensorType: return tensor_of(proto.sparse_tensor_type(), Type::Kind::sparse_tensor);
    case TypeProto::kSequenceType: return Type::sequence(type(proto.sequence_type().elem_type(), has_negative));
    case TypeProto::kOptionalType: return Type::optional(type(proto.optional_type().elem_type(), has_negative));
    case TypeProto::kMapType: {
      Type map = Type::sequence(type(proto.map_type().value_type(), has_negative));
      map.kind = Type::Kind::map;
      map.dtype = dtype_of(proto.map_type().key_type());
      return map;
    }
    default: return {};
  }
}

Type ValueDecoder::type(const onnx::ValueInfoProto& proto) {
  bool has_negative = false;
  Type result = type(proto.type(), has_negative);
  if (has_negative) {
    log_.repair(fault::negative_dimension, "value " + proto.name(), "a negative size stands for an unknown one");
  }
  return result;
}

AttributeValue ValueDecoder::attribute(const AttributeProto& proto, const Parameter* declared) {
  const auto kind = proto.type() != AttributeProto::UNDEFINED ? proto.type() : type_held_by(proto, declared);
  if (!proto.ref_attr_name().empty()) return AttributeReference{proto.ref_attr_name(), kind};
  bool has_negative = false;
  switch (kind) {
    case AttributeProto::INT: return proto.i();
    case AttributeProto::FLOAT: return double{proto.f()};
    case AttributeProto::STRING: return proto.s();
    case AttributeProto::INTS: return Ints(proto.ints().begin(), proto.ints().end());
    case AttributeProto::FLOATS: return Reals(proto.floats().begin(), proto.floats().end());
    case AttributeProto::STRINGS: return std::vector<std::string>(proto.strings().begin(), proto.strings().end());
    case AttributeProto::TENSOR: return tensor(proto.t());
    case AttributeProto::TYPE_PROTO: return type(proto.tp(), has_negative);
    default: break;
  }
  const auto is_external = [](const TensorProto& each) { return each.data_location() == TensorProto::EXTERNAL; };
  if (!proto.graphs().empty() || proto.has_g() || std::ranges::any_of(proto.tensors(), is_external)) {
    fail(Status::model, "{}: attribute {} holds graphs or external tensors where no standard operator has them",
         file_.path(), proto.name());
  }
  AttributeProto unnamed = proto;
  unnamed.clear_name();
  unnamed.set_type(kind);
  return OpaqueAttribute{unnamed.SerializeAsString()};
}

std::shared_ptr<const Annotations> shared(Annotations annotations) {
  if (annotations.doc.empty() && annotations.metadata.empty() && annotations.other_fields.empty()) return nullptr;
  return std::make_shared<const Annotations>(std::move(annotations));
}

std::shared_ptr<const Annotations> annotations_of(const onnx::ValueInfoProto& proto) {
  Annotations annotations = description_of(proto);
  const TypeProto& type = proto.type();
  if (type.has_denotation() || type.has_opaque_type() ||
      std::ranges::any_of(type.tensor_type().shape().dim(), &onnx::TensorShapeProto::Dimension::has_denotation)) {
    onnx::ValueInfoProto carried;
    *carried.mutable_type() = type;
    annotations.other_fields = carried.SerializeAsString();
  }
  return shared(std::move(annotations));
}

}  // namespace suture

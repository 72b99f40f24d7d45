#include "formats/onnx/encode_values.hpp"

#include <onnx/onnx_pb.h>

#include <algorithm>

namespace suture {
namespace {

using onnx::AttributeProto;
using onnx::TensorProto;
using onnx::TypeProto;
using onnx::ValueInfoProto;

template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};

/// Runtimes map large weights, which is quickest from the start of a page, and load the others into vector registers.
std::uint64_t alignment_for(const Tensor& tensor) { return tensor.byte_count() >= (1U << 20U) ? 4096 : 64; }

/// ONNX Runtime's shape inference cannot read external data, and may need a list of integers, such as a Split's sizes.
bool stays_inline(const Tensor& tensor) {
  constexpr std::uint64_t longest_list_bytes = 1U << 20U;
  const bool is_list = tensor.shape().size() == 1 && (tensor.dtype() == DType::int64 || tensor.dtype() == DType::int32);
  return tensor.byte_count() <= (is_list ? longest_list_bytes : wire::max_small_bytes);
}

/// Gives `type` what the IR has no place for and `original` has: denotations, or an opaque type.
void restore(TypeProto& type, const TypeProto& original) {
  if (type.value_case() == TypeProto::VALUE_NOT_SET) type = original;
  if (original.has_denotation()) type.set_denotation(original.denotation());
  const auto& dims = original.tensor_type().shape().dim();
  if (dims.size() != type.tensor_type().shape().dim_size()) return;
  for (int axis = 0; axis < dims.size(); ++axis) {
    if (!dims[axis].has_denotation()) continue;
    type.mutable_tensor_type()->mutable_shape()->mutable_dim(axis)->set_denotation(dims[axis].denotation());
  }
}

}  // namespace

void ValueEncoder::property(int number, std::string_view key, std::string_view value) {
  out_.message(number, [&] {
    out_.bytes(onnx::StringStringEntryProto::kKeyFieldNumber, key);
    out_.bytes(onnx::StringStringEntryProto::kValueFieldNumber, value);
  });
}

void ValueEncoder::tensor(const Tensor& tensor) {
  for (const std::int64_t size : tensor.shape()) out_.integer(TensorProto::kDimsFieldNumber, size);
  out_.integer(TensorProto::kDataTypeFieldNumber, static_cast<int>(tensor.dtype()));
  if (tensor.dtype() == DType::string) {
    for (const std::string& item : tensor.strings()) out_.bytes(TensorProto::kStringDataFieldNumber, item);
  } else if (data_name_.empty() || stays_inline(tensor)) {
    out_.tensor_bytes(TensorProto::kRawDataFieldNumber, tensor);
  } else {
    external_data(tensor);
  }
}

void ValueEncoder::external_data(const Tensor& tensor) {
  const std::uint64_t alignment = alignment_for(tensor);
  const auto [entry, is_new] = offsets_.try_emplace(&tensor, (data_size_ + alignment - 1) / alignment * alignment);
  const std::uint64_t offset = entry->second;
  if (is_new) {
    encoded_.external.push_back({offset, tensor});
    data_size_ = offset + tensor.byte_count();
  }
  property(TensorProto::kExternalDataFieldNumber, "location", data_name_);
  property(TensorProto::kExternalDataFieldNumber, "offset", std::to_string(offset));
  property(TensorProto::kExternalDataFieldNumber, "length", std::to_string(tensor.byte_count()));
  out_.integer(TensorProto::kDataLocationFieldNumber, TensorProto::EXTERNAL);
}

const std::string& ValueEncoder::text_of(Dim dim) {
  const auto [entry, is_new] = dim_texts_.try_emplace(dim);
  if (is_new && dim.is_named()) entry->second = format_as(dim);
  return entry->second;
}

void ValueEncoder::tensor_type(const Type& type) {
  using Dimension = onnx::TensorShapeProto::Dimension;
  out_.integer(TypeProto::Tensor::kElemTypeFieldNumber, static_cast<int>(type.dtype));
  if (!type.shape) return;
  out_.message(TypeProto::Tensor::kShapeFieldNumber, [&] {
    for (const Dim dim : *type.shape) {
      out_.message(onnx::TensorShapeProto::kDimFieldNumber, [&] {
        if (!dim.is_constant()) return out_.unless_empty(Dimension::kDimParamFieldNumber, text_of(dim));
        if (*dim.constant() >= 0) out_.integer(Dimension::kDimValueFieldNumber, *dim.constant());
      });
    }
  });
}

void ValueEncoder::type(const Type& type) {
  const auto element = [&](int number) {
    if (type.element) out_.message(number, [&] { this->type(*type.element); });
  };
  switch (type.kind) {
    case Type::Kind::tensor: return out_.message(TypeProto::kTensorTypeFieldNumber, [&] { tensor_type(type); });
    case Type::Kind::sparse_tensor:
      return out_.message(TypeProto::kSparseTensorTypeFieldNumber, [&] { tensor_type(type); });
    case Type::Kind::sequence:
      return out_.message(TypeProto::kSequenceTypeFieldNumber,
                          [&] { element(TypeProto::Sequence::kElemTypeFieldNumber); });
    case Type::Kind::optional:
      return out_.message(TypeProto::kOptionalTypeFieldNumber,
                          [&] { element(TypeProto::Optional::kElemTypeFieldNumber); });
    case Type::Kind::map:
      return out_.message(TypeProto::kMapTypeFieldNumber, [&] {
        out_.integer(TypeProto::Map::kKeyTypeFieldNumber, static_cast<int>(type.dtype));
        element(TypeProto::Map::kValueTypeFieldNumber);
      });
    case Type::Kind::unknown: return;
  }
}

void ValueEncoder::value_info(std::string_view name, const Type& type, const Annotations* annotations) {
  out_.bytes(ValueInfoProto::kNameFieldNumber, name);
  if (annotations != nullptr && !annotations->other_fields.empty()) {
    EncodedModel plain;
    ValueEncoder(plain, "").type(type);
    TypeProto proto;
    ValueInfoProto original;
    if (proto.ParseFromString(plain.message.written()) && original.ParseFromString(annotations->other_fields)) {
      restore(proto, original.type());
    }
    out_.bytes(ValueInfoProto::kTypeFieldNumber, proto.SerializeAsString());
  } else if (type.kind != Type::Kind::unknown) {
    out_.message(ValueInfoProto::kTypeFieldNumber, [&] { this->type(type); });
  }
  describe<ValueInfoProto>(annotations);
}

void ValueEncoder::attribute(const Attribute& attribute) {
  out_.bytes(AttributeProto::kNameFieldNumber, attribute.name);
  const Overloaded write_and_give_type{
      [&](std::int64_t value) -> int {
        out_.integer(AttributeProto::kIFieldNumber, value);
        return AttributeProto::INT;
      },
      [&](double value) -> int {
        out_.real(AttributeProto::kFFieldNumber, static_cast<float>(value));
        return AttributeProto::FLOAT;
      },
      [&](const std::string& value) -> int {
        out_.bytes(AttributeProto::kSFieldNumber, value);
        return AttributeProto::STRING;
      },
      [&](const Ints& values) -> int {
        for (const std::int64_t value : values) out_.integer(AttributeProto::kIntsFieldNumber, value);
        return AttributeProto::INTS;
      },
      [&](const Reals& values) -> int {
        for (const double value : values) out_.real(AttributeProto::kFloatsFieldNumber, static_cast<float>(value));
        return AttributeProto::FLOATS;
      },
      [&](const std::vector<std::string>& values) -> int {
        for (const std::string& value : values) out_.bytes(AttributeProto::kStringsFieldNumber, value);
        return AttributeProto::STRINGS;
      },
      [&](const Tensor& value) -> int {
        out_.message(AttributeProto::kTFieldNumber, [&] { tensor(value); });
        return AttributeProto::TENSOR;
      },
      [&](const Type& value) -> int {
        out_.message(AttributeProto::kTpFieldNumber, [&] { type(value); });
        return AttributeProto::TYPE_PROTO;
      },
      [&](const AttributeReference& value) -> int {
        out_.bytes(AttributeProto::kRefAttrNameFieldNumber, value.name);
        return value.type;
      },
      [&](const OpaqueAttribute& value) -> int {
        out_.fields(value.bytes);
        return AttributeProto::UNDEFINED;
      },
  };
  const int written = std::visit(write_and_give_type, attribute.value);
  if (written != AttributeProto::UNDEFINED) out_.integer(AttributeProto::kTypeFieldNumber, written);
}

}  // namespace suture

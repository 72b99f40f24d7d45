// ONNX's own inference, for the operators that only pass sizes along. Each Dim goes through it under a made-up name.
#include <onnx/defs/schema.h>

#include <algorithm>
#include <map>

#include "analysis/shapes/handlers.hpp"

namespace suture::inference {
namespace {

using onnx::AttributeProto;
using onnx::TensorProto;
using onnx::TypeProto;

TensorProto to_proto(const Tensor& tensor) {
  TensorProto proto;
  proto.set_data_type(static_cast<int>(tensor.dtype()));
  for (const std::int64_t size : tensor.shape()) proto.add_dims(size);
  if (tensor.dtype() == DType::string) {
    for (const std::string& text : tensor.strings()) proto.add_string_data(text);
  } else {
    proto.set_raw_data(tensor.bytes());
  }
  return proto;
}

AttributeProto to_proto(const Attribute& attribute) {
  AttributeProto proto;
  const AttributeValue& value = attribute.value;
  if (const auto* integer = std::get_if<std::int64_t>(&value)) {
    proto.set_type(AttributeProto::INT);
    proto.set_i(*integer);
  } else if (const auto* real = std::get_if<double>(&value)) {
    proto.set_type(AttributeProto::FLOAT);
    proto.set_f(static_cast<float>(*real));
  } else if (const auto* text = std::get_if<std::string>(&value)) {
    proto.set_type(AttributeProto::STRING);
    proto.set_s(*text);
  } else if (const auto* integers = std::get_if<Ints>(&value)) {
    proto.set_type(AttributeProto::INTS);
    for (const std::int64_t item : *integers) proto.add_ints(item);
  } else if (const auto* reals = std::get_if<Reals>(&value)) {
    proto.set_type(AttributeProto::FLOATS);
    for (const double item : *reals) proto.add_floats(static_cast<float>(item));
  } else if (const auto* texts = std::get_if<std::vector<std::string>>(&value)) {
    proto.set_type(AttributeProto::STRINGS);
    for (const std::string& item : *texts) proto.add_strings(item);
  } else if (const auto* tensor = std::get_if<Tensor>(&value)) {
    proto.set_type(AttributeProto::TENSOR);
    *proto.mutable_t() = to_proto(*tensor);
  } else if (const auto* opaque = std::get_if<OpaqueAttribute>(&value)) {
    if (!proto.ParseFromString(opaque->bytes)) reject("the attribute {} is damaged", attribute.name);
  }
  proto.set_name(attribute.name);
  return proto;
}

DType dtype_of(std::int64_t number) { return dtype_from_onnx(number).value_or(DType::undefined); }

class Context final : public onnx::InferenceContext {
 public:
  explicit Context(const Site& site) : site_(site), inputs_(site.input_count()), outputs_(site.results.size()) {
    for (const Attribute& attribute : site.node.attributes) attributes_.emplace(attribute.name, to_proto(attribute));
    for (std::size_t index = 0; index < inputs_.size(); ++index) write(site.type(index), inputs_[index]);
  }

  Type result(std::size_t index) const { return read(outputs_[index]); }

  const AttributeProto* getAttribute(const std::string& name) const override {
    const auto found = attributes_.find(name);
    return found == attributes_.end() ? nullptr : &found->second;
  }
  std::size_t getNumInputs() const override { return inputs_.size(); }
  std::size_t getNumOutputs() const override { return outputs_.size(); }
  const TypeProto* getInputType(std::size_t index) const override {
    return site_.node.input(index) ? &inputs_[index] : nullptr;
  }
  TypeProto* getOutputType(std::size_t index) override { return &outputs_.at(index); }

  const TensorProto* getInputData(std::size_t index) const override {
    const Value* input = site_.node.input(index);
    if (!input) return nullptr;
    if (const Tensor* tensor = input->constant(); tensor && tensor->element_count() <= max_contents) {
      return &data_.try_emplace(index, to_proto(*tensor)).first->second;
    }
    const std::optional<Ints> values = site_.contents(index) ? constant_sizes(*site_.contents(index)) : std::nullopt;
    if (!values) return nullptr;
    const Tensor tensor = Tensor::from_ints(input->type.dtype, constant_sizes(site_.shape(index)).value(), *values);
    return &data_.try_emplace(index, to_proto(tensor)).first->second;
  }

  onnx::GraphInferencer* getGraphAttributeInferencer(const std::string&) override { return nullptr; }
  const onnx::SparseTensorProto* getInputSparseData(std::size_t) const override { return nullptr; }
  const onnx::TensorShapeProto* getSymbolicInput(std::size_t) const override { return nullptr; }

 private:
  void write(const Type& type, TypeProto& proto) {
    const Type& element = type.element ? *type.element : Type{};
    if (type.kind == Type::Kind::sequence) write(element, *proto.mutable_sequence_type()->mutable_elem_type());
    if (type.kind == Type::Kind::optional) write(element, *proto.mutable_optional_type()->mutable_elem_type());
    if (type.kind == Type::Kind::map) {
      proto.mutable_map_type()->set_key_type(static_cast<int>(type.dtype));
      write(element, *proto.mutable_map_type()->mutable_value_type());
    }
    if (!type.is_tensor()) return;
    proto.mutable_tensor_type()->set_elem_type(static_cast<int>(type.dtype));
    if (!type.shape) return;
    onnx::TensorShapeProto& shape = *proto.mutable_tensor_type()->mutable_shape();
    for (const Dim size : *type.shape) {
      if (size.is_constant()) {
        shape.add_dim()->set_dim_value(*size.constant());
      } else {
        const std::string name = std::to_string(sizes_.size());
        sizes_.emplace(name, size);
        shape.add_dim()->set_dim_param(name);
      }
    }
  }

  Type read(const TypeProto& proto) const {
    if (proto.has_sequence_type()) return Type::sequence(read(proto.sequence_type().elem_type()));
    if (proto.has_optional_type()) return Type::optional(read(proto.optional_type().elem_type()));
    if (proto.has_map_type()) {
      return {.kind = Type::Kind::map,
              .dtype = dtype_of(proto.map_type().key_type()),
              .element = std::make_shared<const Type>(read(proto.map_type().value_type()))};
    }
    if (!proto.has_tensor_type()) return {};
    Type type = Type::tensor(dtype_of(proto.tensor_type().elem_type()));
    if (!proto.tensor_type().has_shape()) return type;
    type.shape.emplace();
    for (const auto& size : proto.tensor_type().shape().dim()) {
      if (size.has_dim_value() && size.dim_value() >= 0) {
        type.shape->emplace_back(size.dim_value());
      } else {
        const auto known = sizes_.find(size.dim_param());
        type.shape->push_back(known == sizes_.end() ? Dim::fresh() : known->second);
      }
    }
    return type;
  }

  const Site& site_;
  std::vector<TypeProto> inputs_;
  std::vector<TypeProto> outputs_;
  std::map<std::string, AttributeProto> attributes_;
  std::map<std::string, Dim> sizes_;
  mutable std::map<std::size_t, TensorProto> data_;
};

}  // namespace

void infer_by_schema(Site& site) {
  const Signature& signature = site.node.signature();
  const onnx::OpSchema* schema =
      onnx::OpSchemaRegistry::Schema(signature.op_type, signature.since_version, signature.domain);
  const auto is_untyped = [](const Value* input) { return input && input->type.kind == Type::Kind::unknown; };
  if (!schema || !site.node.subgraphs().empty() || std::ranges::any_of(site.node.inputs(), is_untyped)) return;
  Context context(site);
  try {
    schema->GetTypeAndShapeInferenceFunction()(context);
  } catch (const std::runtime_error& error) {
    constexpr std::string_view prefix = "[ShapeInferenceError] ";
    const std::string_view message = error.what();
    if (message.starts_with(prefix)) reject("{}", message.substr(prefix.size()));
    return;
  }
  for (std::size_t index = 0; index < site.results.size(); ++index) {
    Type result = context.result(index);
    if (result.is_tensor() && result.dtype == DType::undefined) result.dtype = site.results[index].dtype;
    if (result.kind != Type::Kind::unknown) site.results[index] = std::move(result);
  }
}

void forget_disputed_sizes(Site& site) {
  std::vector<Type> results = site.results;
  try {
    infer_by_schema(site);
  } catch (const InvalidInputs&) {
    // The checker rejects the node whatever the file declares.
    site.results = results;
  }
  for (std::size_t index = 0; index < results.size(); ++index) {
    std::optional<Shape>& shape = results[index].shape;
    const std::optional<Shape>& other = site.results[index].shape;
    if (!shape || !other || shape->size() != other->size()) continue;
    std::ranges::transform(*shape, *other, shape->begin(), [](Dim own, Dim theirs) {
      return own.is_constant() && theirs.is_constant() && own != theirs ? Dim::fresh() : own;
    });
  }
  site.results = std::move(results);
}

}  // namespace suture::inference

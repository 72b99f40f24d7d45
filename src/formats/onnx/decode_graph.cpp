// Nodes and value_infos are parsed one at a time, so that a large graph is never in memory twice.

#include "formats/onnx/decode_graph.hpp"

#include <algorithm>
#include <tuple>

#include "formats/onnx/scope.hpp"
#include "formats/onnx/source_line.hpp"
#include "formats/onnx/wire.hpp"
#include "ir/constant.hpp"
#include "support/fail.hpp"

namespace suture {
namespace {

using onnx::AttributeProto;
using onnx::FunctionProto;
using onnx::GraphProto;
using onnx::NodeProto;

/// A GraphProto or a FunctionProto.
template <class Proto>
struct Body {
  std::vector<std::string_view> nodes;
  std::vector<std::string_view> value_infos;
  Proto rest;

  Body(std::string_view bytes, const ValueDecoder& values) {
    auto first = wire::split(bytes, Proto::kNodeFieldNumber);
    if (!first) fail_as_damaged(values.file(), "a graph in it cannot be parsed");
    nodes = std::move(first->payloads);
    without_nodes_ = std::move(first->rest);
    wire::Split second = wire::split(without_nodes_, Proto::kValueInfoFieldNumber).value();
    value_infos = std::move(second.payloads);
    values.parse(second.rest, rest);
  }

 private:
  std::string without_nodes_;
};

class GraphDecoder {
 public:
  GraphDecoder(const Opsets& opsets, ValueDecoder& values) : opsets_(opsets), values_(values) {}

  void graph(std::string_view bytes, Graph& graph, Scope* outer) {
    Body<GraphProto> body(bytes, values_);
    GraphProto& proto = body.rest;
    graph.name = proto.name();
    Scope scope(graph, outer, values_.log());
    scope.reserve(body.nodes.size() + proto.initializer_size());
    for (const auto& input : proto.input()) {
      Value& value = graph.add_input(input.name(), values_.type(input));
      value.annotations = annotations_of(input);
      scope.define(value);
    }
    for (const auto& weight : proto.initializer()) initializer(weight, graph, scope);
    for (const auto& sparse : proto.sparse_initializer()) sparse_initializer(sparse, graph, scope);
    nodes(body.nodes, graph, scope);
    declarations(body.value_infos, scope);
    for (const auto& each : proto.output()) output(each, graph, scope);
    scope.finish();

    Annotations annotations = description_of(proto);
    GraphProto carried;
    carried.mutable_sparse_initializer()->Swap(proto.mutable_sparse_initializer());
    carried.mutable_quantization_annotation()->Swap(proto.mutable_quantization_annotation());
    annotations.other_fields = carried.SerializeAsString();
    graph.annotations = shared(std::move(annotations));
  }

  void function_body(const Body<FunctionProto>& body, Graph& graph) {
    graph.name = body.rest.name();
    Scope scope(graph, nullptr, values_.log());
    for (const std::string& name : body.rest.input()) scope.define(graph.add_input(name, {}));
    nodes(body.nodes, graph, scope);
    declarations(body.value_infos, scope);
    for (const std::string& name : body.rest.output()) graph.add_output(scope.use(name), name);
    scope.finish();
  }

 private:
  void initializer(const onnx::TensorProto& proto, Graph& graph, Scope& scope) {
    Value* input = scope.find_own(proto.name());
    if (input != nullptr && input->initializer() == nullptr) return input->set_initializer(values_.tensor(proto));
    Value& value = graph.add_initializer(proto.name(), values_.tensor(proto));
    value.annotations = shared(description_of(proto));
    scope.define(value);
  }

  void sparse_initializer(const onnx::SparseTensorProto& proto, Graph& graph, Scope& scope) const {
    const std::string& name = proto.values().name();
    if (proto.values().external_data_size() + proto.indices().external_data_size() > 0) {
      fail(Status::model, "{}: the sparse initializer {} has external data. Save the model with it inline.",
           values_.file().path(), name);
    }
    if (scope.find_own(name) != nullptr) return;
    Value& value = graph.add_undefined(name);
    value.type = Type::tensor(dtype_from_onnx(proto.values().data_type()).value_or(DType::undefined),
                              Shape(proto.dims().begin(), proto.dims().end()));
    scope.define(value);
  }

  void declarations(const std::vector<std::string_view>& serialized, const Scope& scope) {
    onnx::ValueInfoProto proto;
    for (const std::string_view bytes : serialized) {
      values_.parse(bytes, proto);
      Value* value = scope.find_own(proto.name());
      if (value == nullptr || (value->producer() == nullptr && value->type.kind != Type::Kind::unknown)) continue;
      value->type = values_.type(proto);
      value->annotations = annotations_of(proto);
    }
  }

  void output(const onnx::ValueInfoProto& proto, Graph& graph, Scope& scope) {
    Value& value = scope.use(proto.name());
    graph.add_output(value, proto.name());
    OutputSlot& slot = graph.output_slot(graph.outputs().size() - 1);
    slot.declared = values_.type(proto);
    slot.annotations = annotations_of(proto);
    if (value.producer() != nullptr && value.type.kind == Type::Kind::unknown) value.type = slot.declared;
  }

  const Signature& signature_of(const NodeProto& proto) {
    const std::string_view domain = plain_domain(proto.domain());
    const auto known = signatures_.find({domain, proto.op_type(), proto.overload()});
    if (known != signatures_.end()) return *known->second;
    const Signature& open = open_signature(domain, proto.op_type(), proto.overload());
    const auto opset = opsets_.find(domain);
    const Signature* standard = opset != opsets_.end() ? onnx_signature(open.op_type, opset->second, domain) : nullptr;
    return *(signatures_[{open.domain, open.op_type, open.overload}] = standard != nullptr ? standard : &open);
  }

  void nodes(const std::vector<std::string_view>& serialized, Graph& graph, Scope& scope) {
    NodeProto proto;
    for (const std::string_view bytes : serialized) {
      values_.parse(bytes, proto);
      std::vector<Value*> inputs;
      inputs.reserve(proto.input_size());
      for (const std::string& name : proto.input()) inputs.push_back(name.empty() ? nullptr : &scope.use(name));
      Node& node = graph.append(signature_of(proto), std::move(inputs), 0);
      node.name = proto.name();
      for (const std::string& name : proto.output()) node.add_output().name = name;
      attributes(proto, node, scope);
      annotate(proto, node);
      for (Value* value : node.outputs()) scope.define(*value);
    }
  }

  void attributes(const NodeProto& proto, Node& node, Scope& scope) {
    for (const AttributeProto& attribute : proto.attribute()) {
      const std::string& name = attribute.name();
      if (attribute.type() == AttributeProto::UNDEFINED) {
        values_.log().repair(fault::attribute_type, place_of(node), fmt::format("attribute {} has no type", name));
      }
      if (attribute.has_g()) {
        graph(attribute.g().SerializeAsString(), node.add_subgraph(name, std::make_unique<Graph>()), &scope);
      } else {
        node.attributes.push_back({name, values_.attribute(attribute, node.signature().attribute(name))});
      }
    }
    normalize_constant(node);
  }

  static void annotate(const NodeProto& proto, Node& node) {
    Annotations annotations = description_of(proto);
    if (proto.device_configurations_size() > 0) {
      NodeProto carried;
      *carried.mutable_device_configurations() = proto.device_configurations();
      annotations.other_fields = carried.SerializeAsString();
    }
    if (!node.is_standard()) node.origin = take_origin(annotations);
    node.annotations = shared(std::move(annotations));
  }

  const Opsets& opsets_;
  ValueDecoder& values_;
  boost::unordered_flat_map<std::tuple<std::string_view, std::string_view, std::string_view>, const Signature*>
      signatures_;
};

}  // namespace

void decode_graph(std::string_view bytes, Graph& graph, const Opsets& opsets, ValueDecoder& values) {
  GraphDecoder(opsets, values).graph(bytes, graph, nullptr);
}

Function decode_function(std::string_view bytes, const Opsets& model_opsets, ValueDecoder& values) {
  const Body<FunctionProto> body(bytes, values);
  const FunctionProto& proto = body.rest;
  Function function;
  function.domain = plain_domain(proto.domain());
  function.name = proto.name();
  function.overload = proto.overload();
  function.annotations = description_of(proto);
  function.required_attributes.assign(proto.attribute().begin(), proto.attribute().end());
  for (const AttributeProto& attribute : proto.attribute_proto()) {
    function.default_attributes.push_back({attribute.name(), values.attribute(attribute, nullptr)});
  }
  for (const auto& import : proto.opset_import()) {
    function.opsets.emplace(plain_domain(import.domain()), static_cast<int>(import.version()));
  }
  function.opsets.insert(model_opsets.begin(), model_opsets.end());
  GraphDecoder(function.opsets, values).function_body(body, *function.body);
  return function;
}

}  // namespace suture

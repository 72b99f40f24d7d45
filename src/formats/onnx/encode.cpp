// Writes the messages that hold graphs: the model, its functions, graphs and nodes.

#include "formats/onnx/encode.hpp"

#include <onnx/onnx_pb.h>

#include <algorithm>

#include "formats/onnx/encode_values.hpp"
#include "formats/onnx/ir_version.hpp"
#include "ir/placeholder.hpp"

namespace suture {
namespace {

using onnx::AttributeProto;
using onnx::FunctionProto;
using onnx::GraphProto;
using onnx::ModelProto;
using onnx::NodeProto;
using Role = GraphNames::Role;

/// Whether runtimes accept the type as a value_info: it lacks at most a shape.
bool is_declarable(const Type& type) {
  if (type.kind == Type::Kind::tensor || type.kind == Type::Kind::sparse_tensor) return type.dtype != DType::undefined;
  return type.element && is_declarable(*type.element);
}

/// The type of an output's value, filled in from its declaration.
Type output_type(Type type, const Type& declared) {
  if (type.kind == Type::Kind::unknown || (type.kind == declared.kind && !type.is_tensor() && !is_declarable(type))) {
    return declared;
  }
  if (type.kind != declared.kind) return type;
  if (type.dtype == DType::undefined) type.dtype = declared.dtype;
  if (!type.shape) type.shape = declared.shape;
  if (!declared.shape || declared.shape->size() != type.shape->size()) return type;
  for (std::size_t axis = 0; axis < type.shape->size(); ++axis) {
    const Dim given = (*declared.shape)[axis];
    if (Dim& dim = (*type.shape)[axis]; !dim.is_named() && given.is_symbol()) dim = given;
  }
  return type;
}

/// Adds the domains that `graph` uses to `imports`, at their versions in `known` if they are there.
void import_used(const Graph& graph, const Opsets& known, Opsets& imports) {
  boost::unordered_flat_set<const Signature*> used;
  walk(graph, [&](const Node& node) { used.insert(&node.signature()); });
  for (const Signature* signature : used) {
    const auto given = known.find(signature->domain);
    int& version = imports[signature->domain];
    version = given != known.end() ? given->second : std::max({version, signature->since_version, 1});
    if (signature->family == Signature::Family::torch || is_torch_domain(signature->domain)) {
      imports.emplace(placeholder_form_domain, placeholder_form_version);
    }
  }
}

Opsets imports_of(const Model& model) {
  Opsets known = model.opsets;
  for (const Function& function : model.functions) known.insert(function.opsets.begin(), function.opsets.end());
  known.emplace("", rule_opset);
  Opsets imports{*known.find("")};
  for (const auto& import : model.opsets) {
    if (newest_opset(import.first) > 0) imports.insert(import);
  }
  import_used(*model.graph, known, imports);
  for (const Function& function : model.functions) {
    import_used(*function.body, known, imports);
    imports.emplace(function.domain, known.emplace(function.domain, 1).first->second);
  }
  return imports;
}

std::int64_t ir_version_for(const Model& model, int opset) {
  const std::int64_t wanted =
      model.ir_version > 0 ? model.ir_version : std::max(ir_version_of_opset(opset), ir_version_with_constants);
  return std::max(wanted, lowest_ir_version(model).version);
}

class Encoder {
 public:
  Encoder(const Model& model, const std::string& data_name, EncodedModel& encoded)
      : model_(model),
        out_(encoded.message),
        values_(encoded, data_name),
        imports_(imports_of(model)),
        ir_version_(ir_version_for(model, imports_.at(""))),
        // In a data file, tied weights share their bytes and so can keep their names.
        merge_tied_(data_name.empty()) {}

  void model() {
    out_.integer(ModelProto::kIrVersionFieldNumber, ir_version_);
    out_.unless_empty(ModelProto::kProducerNameFieldNumber, model_.producer_name);
    out_.unless_empty(ModelProto::kProducerVersionFieldNumber, model_.producer_version);
    out_.message(ModelProto::kGraphFieldNumber, [&] { graph(*model_.graph, "main", nullptr); });
    opsets(ModelProto::kOpsetImportFieldNumber, imports_);
    for (const Function& each : model_.functions) {
      out_.message(ModelProto::kFunctionsFieldNumber, [&] { function(each); });
    }
    annotate<ModelProto>(&model_.annotations);
  }

 private:
  template <class Proto>
  void annotate(const Annotations* annotations) {
    values_.describe<Proto>(annotations);
    if (annotations != nullptr) out_.fields(annotations->other_fields);
  }

  void opsets(int number, const Opsets& imports) {
    for (const auto& [domain, version] : imports) {
      out_.message(number, [&] {
        out_.bytes(onnx::OperatorSetIdProto::kDomainFieldNumber, domain);
        out_.integer(onnx::OperatorSetIdProto::kVersionFieldNumber, version);
      });
    }
  }

  void function(const Function& function) {
    const Graph& body = *function.body;
    GraphNames names(body, Role::function, nullptr, false);
    out_.bytes(FunctionProto::kNameFieldNumber, function.name);
    out_.bytes(FunctionProto::kDomainFieldNumber, function.domain);
    out_.unless_empty(FunctionProto::kOverloadFieldNumber, function.overload);
    for (const Value* input : body.inputs()) out_.bytes(FunctionProto::kInputFieldNumber, names.of(*input));
    for (const auto& output : names.outputs()) out_.bytes(FunctionProto::kOutputFieldNumber, output.name);
    for (const auto& name : function.required_attributes) out_.bytes(FunctionProto::kAttributeFieldNumber, name);
    for (const Attribute& attribute : function.default_attributes) {
      out_.message(FunctionProto::kAttributeProtoFieldNumber, [&] { values_.attribute(attribute); });
    }
    // A function has no initializers.
    for (const Value* weight : body.initializers()) {
      out_.message(FunctionProto::kNodeFieldNumber, [&] { constant(names.of(*weight), *weight->initializer()); });
    }
    nodes<FunctionProto>(body, names);
    for (const Value* input : body.inputs()) declare(FunctionProto::kValueInfoFieldNumber, *input, names);
    for (const Node& each : body) {
      for (const Value* output : each.outputs()) declare(FunctionProto::kValueInfoFieldNumber, *output, names);
    }
    Opsets known = function.opsets;
    known.insert(imports_.begin(), imports_.end());
    Opsets imports{*known.find("")};
    import_used(body, known, imports);
    opsets(FunctionProto::kOpsetImportFieldNumber, imports);
    annotate<FunctionProto>(&function.annotations);
  }

  void graph(const Graph& graph, std::string_view default_name, GraphNames* outer) {
    const bool lists_weights = ir_version_ < ir_version_with_constants;
    GraphNames names(graph, outer != nullptr ? Role::nested : Role::main, outer, merge_tied_);
    nodes<GraphProto>(graph, names);
    out_.bytes(GraphProto::kNameFieldNumber, graph.name.empty() ? default_name : graph.name);
    for (const Value* weight : graph.initializers()) {
      if (!names.is_merged(*weight)) initializer(*weight, names.of(*weight));
    }
    for (const Value* input : graph.inputs()) {
      value_info(GraphProto::kInputFieldNumber, names.of(*input), input->type, input->annotations.get());
    }
    for (const Value* weight : graph.initializers()) {
      if (!lists_weights || weight->is_graph_input() || names.is_merged(*weight)) continue;
      value_info(GraphProto::kInputFieldNumber, names.of(*weight), weight->type, nullptr);
    }
    outputs_and_types(graph, names);
    annotate<GraphProto>(graph.annotations.get());
  }

  void outputs_and_types(const Graph& graph, const GraphNames& names) {
    boost::unordered_flat_set<const Value*> declared;
    for (std::size_t index = 0; index < graph.outputs().size(); ++index) {
      const OutputSlot& slot = graph.output_slot(index);
      const Value* value = graph.outputs()[index];
      const GraphNames::Output& output = names.outputs()[index];
      const Type type = output_type(value->type, slot.declared);
      value_info(GraphProto::kOutputFieldNumber, output.name, is_declarable(type) ? type : Type{},
                 slot.annotations.get());
      if (!output.needs_identity) declared.insert(value);
    }
    for (const Node& each : graph) {
      for (const Value* output : each.outputs()) {
        if (!declared.contains(output)) declare(GraphProto::kValueInfoFieldNumber, *output, names);
      }
    }
  }

  void value_info(int number, std::string_view name, const Type& type, const Annotations* annotations) {
    out_.message(number, [&] { values_.value_info(name, type, annotations); });
  }

  void declare(int number, const Value& value, const GraphNames& names) {
    const std::string_view name = names.of(value);
    if (!name.empty() && is_declarable(value.type)) value_info(number, name, value.type, value.annotations.get());
  }

  void initializer(const Value& weight, std::string_view name) {
    out_.message(GraphProto::kInitializerFieldNumber, [&] {
      out_.bytes(onnx::TensorProto::kNameFieldNumber, name);
      values_.tensor(*weight.initializer());
      if (!weight.is_graph_input()) values_.describe<onnx::TensorProto>(weight.annotations.get());
    });
  }

  template <class Proto>
  void nodes(const Graph& graph, GraphNames& names) {
    NameScope node_names(nullptr, graph.node_count());
    boost::unordered_flat_set<const Node*> repeated;
    for (const Node& each : graph) {
      if (!each.name.empty() && !node_names.claim(each.name)) repeated.insert(&each);
    }
    for (const Node& each : graph) {
      const std::string_view name = repeated.contains(&each) ? node_names.invent(each.name) : each.name;
      out_.message(Proto::kNodeFieldNumber, [&] { node(each, name, names); });
    }
    for (std::size_t index = 0; index < graph.outputs().size(); ++index) {
      if (!names.outputs()[index].needs_identity) continue;
      out_.message(Proto::kNodeFieldNumber, [&] {
        out_.bytes(NodeProto::kInputFieldNumber, names.of(*graph.outputs()[index]));
        out_.bytes(NodeProto::kOutputFieldNumber, names.outputs()[index].name);
        out_.bytes(NodeProto::kOpTypeFieldNumber, "Identity");
      });
    }
  }

  void constant(std::string_view name, const Tensor& tensor) {
    out_.bytes(NodeProto::kOutputFieldNumber, name);
    out_.bytes(NodeProto::kOpTypeFieldNumber, "Constant");
    // The encoder of values keeps pointers to the tensors that it has seen.
    const Attribute& value = made_attributes_.emplace_back("value", tensor);
    out_.message(NodeProto::kAttributeFieldNumber, [&] { values_.attribute(value); });
  }

  void links(const Node& node, const GraphNames& names) {
    const Signature& signature = node.signature();
    std::span<Value* const> inputs = node.inputs();
    std::span<Value* const> outputs = node.outputs();
    if (signature.family == Signature::Family::onnx) {
      while (inputs.size() > signature.inputs.size() && !inputs.back()) inputs = inputs.first(inputs.size() - 1);
      while (outputs.size() > 1 && names.of(*outputs.back()).empty()) outputs = outputs.first(outputs.size() - 1);
    }
    for (const Value* input : inputs) out_.bytes(NodeProto::kInputFieldNumber, input ? names.of(*input) : "");
    for (const Value* output : outputs) out_.bytes(NodeProto::kOutputFieldNumber, names.of(*output));
  }

  void node(const Node& node, std::string_view name, GraphNames& names) {
    const Signature& signature = node.signature();
    links(node, names);
    out_.unless_empty(NodeProto::kNameFieldNumber, name);
    out_.bytes(NodeProto::kOpTypeFieldNumber, signature.op_type);
    for (const Attribute& attribute : node.attributes) {
      out_.message(NodeProto::kAttributeFieldNumber, [&] { values_.attribute(attribute); });
    }
    for (const Subgraph& inner : node.subgraphs()) {
      out_.message(NodeProto::kAttributeFieldNumber, [&] {
        out_.bytes(AttributeProto::kNameFieldNumber, inner.name);
        out_.message(AttributeProto::kGFieldNumber, [&] { graph(*inner.graph, inner.name, &names); });
        out_.integer(AttributeProto::kTypeFieldNumber, AttributeProto::GRAPH);
      });
    }
    out_.unless_empty(NodeProto::kDomainFieldNumber, signature.domain);
    const bool is_default = signature.family == Signature::Family::torch && signature.overload.empty();
    out_.unless_empty(NodeProto::kOverloadFieldNumber, is_default ? "default" : signature.overload);
    annotate<NodeProto>(node.annotations.get());
    source_line(node);
  }

  void source_line(const Node& node) {
    if (node.is_standard() || !node.origin || node.origin->source.empty()) return;
    const std::string_view source = node.origin->source;
    values_.property(NodeProto::kMetadataPropsFieldNumber, "suture.source", source.substr(source.rfind('/') + 1));
  }

  const Model& model_;
  wire::Writer& out_;
  ValueEncoder values_;
  Opsets imports_;
  std::int64_t ir_version_;
  bool merge_tied_;
  std::deque<Attribute> made_attributes_;
};

}  // namespace

EncodedModel encode(const Model& model, const std::string& data_name) {
  EncodedModel encoded;
  Encoder(model, data_name, encoded).model();
  return encoded;
}

}  // namespace suture

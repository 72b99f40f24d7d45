#include "ir/bodies.hpp"
#include "pipeline/pass.hpp"

namespace suture {
namespace {

struct Conversion {
  DType from;
  DType to;

  void apply(Type& type) const {
    if (type.dtype == from) type.dtype = to;
    if (type.element == nullptr) return;
    Type element = *type.element;
    apply(element);
    type.element = std::make_shared<const Type>(std::move(element));
  }

  void apply(const Signature& signature, Attribute& attribute) const {
    if (auto* tensor = std::get_if<Tensor>(&attribute.value); tensor != nullptr && tensor->dtype() == from) {
      *tensor = tensor->cast(to);
    }
    if (auto* type = std::get_if<Type>(&attribute.value)) apply(*type);
    const Parameter* parameter = signature.attribute(attribute.name);
    const bool is_dtype =
        parameter != nullptr && (parameter->kind == Parameter::Kind::dtype || parameter->name == "stash_type" ||
                                 parameter->name.ends_with("precision"));
    if (is_dtype && attribute.value == AttributeValue(static_cast<std::int64_t>(from))) {
      attribute.value = static_cast<std::int64_t>(to);
    }
  }

  void apply(Graph& graph) const {
    for (Value* input : graph.inputs()) apply(input->type);
    for (Value* weight : graph.initializers()) {
      if (weight->initializer()->dtype() == from) weight->set_initializer(weight->initializer()->cast(to));
    }
    for (Node& node : graph) {
      for (Attribute& attribute : node.attributes) apply(node.signature(), attribute);
      for (Value* output : node.outputs()) apply(output->type);
    }
    for (std::size_t index = 0; index < graph.outputs().size(); ++index) apply(graph.output_slot(index).declared);
  }
};

void widen(Model& model, Context& /*context*/) {
  for (const DType half : {DType::float16, DType::bfloat16}) {
    for (Graph* body : bodies_of(model))
      walk_graphs(*body, [&](Graph& graph) { Conversion{half, DType::float32}.apply(graph); });
  }
}

const RegisterPass pass{{
    .name = "widen",
    .guarantee = "everything that was float16 or bfloat16 is float32",
    .run = widen,
}};

}  // namespace
}  // namespace suture

#include "formats/placeholders/dialects.hpp"

#include <algorithm>

#include "formats/placeholders/wrapped_numbers.hpp"
#include "ir/bodies.hpp"
#include "ir/placeholder.hpp"
#include "support/fail.hpp"

namespace suture {
namespace {

constexpr std::string_view torchscript_domain = "org.pytorch.aten";
constexpr std::string_view dynamo_domain = "pkg.torch.ops";

void resolve_saved_overload(Node& node) {
  const Signature& given = node.signature();
  if (given.overload.empty()) return;
  const Signature* known = torch_signature(given.name, given.overload == "default" ? "" : given.overload);
  if (known != nullptr) node.set_signature(*known);
}

bool is_fallback(const Node& node) {
  return node.signature().op_type == "ATen" && node.attribute<std::string>("operator");
}

bool is_torchscript_placeholder(const Node& node) {
  const std::string& domain = node.signature().domain;
  return domain == torchscript_domain || is_torch_domain(domain) || is_fallback(node) ||
         (node.is("Placeholder") && node.attribute("name") != nullptr);
}

/// The exporter cuts one trailing underscore, also where that leaves no operator's name.
const Signature& aten_operator(std::string_view op_type) {
  const std::string name = fmt::format("aten::{}", op_type.substr(op_type.starts_with("aten::") ? 6 : 0));
  return open_signature(torch_overloads(name).empty() && !torch_overloads(name + "_").empty() ? name + "_" : name);
}

/// The overload stays open: where the exporter names one, it goes by the exported arguments, not the original ones.
void rename(Node& node) {
  std::string op_type = node.signature().op_type;
  const bool is_aten = is_fallback(node) || node.signature().domain == torchscript_domain;
  if (is_fallback(node)) {
    op_type = *node.attribute<std::string>("operator");
    node.remove_attribute("operator");
    node.remove_attribute("overload_name");
  }
  if (op_type == "Placeholder") {
    node.set_signature(open_signature("prim::Placeholder"));
    node.set_attribute("writes", std::int64_t{1});
  } else if (is_aten) {
    node.set_signature(aten_operator(op_type));
  } else if (node.is("prim::PythonOp") && node.attribute_or<std::int64_t>("inplace", 0) != 0) {
    node.set_attribute("writes", std::int64_t{1});
  }
}

void translate_constant(Node& node) {
  if (const auto* one = node.attribute<std::int64_t>("value")) {
    node.set_attribute("value", Tensor::from_ints(DType::int64, {}, {*one}));
  } else if (const auto* real = node.attribute<double>("value")) {
    node.set_attribute("value", Tensor::from_reals(DType::float64, {}, {*real}));
  } else if (const auto* all = node.attribute<Ints>("value")) {
    node.set_attribute("value", Tensor::from_ints(DType::int64, {std::ssize(*all)}, *all));
  }
}

/// Whatever its items would be, an empty list is written as a float32 tensor.
bool is_empty_list(const Node& node, std::size_t index) {
  const Tensor* tensor = node.input(index)->constant();
  return tensor != nullptr && tensor->shape() == Ints{0} &&
         std::ranges::any_of(torch_overloads(node.signature().name), [&](const Signature* overload) {
           return overload->input_at(index) != nullptr && overload->input_at(index)->is_list;
         });
}

void translate_arguments(Node& node) {
  PlaceholderWriter writer(node);
  for (std::size_t index = 0; index < node.inputs().size(); ++index) {
    const Value* input = node.input(index);
    if (input == nullptr) {
      node.set_input(index, &writer.none());
    } else if (is_empty_list(node, index)) {
      node.set_input(index, &writer.integers({}));
    }
  }
}

void translate_torchscript_node(Node& node) {
  if (node.is("Constant") && node.attribute<std::string>("value") != nullptr) {
    node.set_signature(open_signature("prim::Constant"));
  } else if (node.is("SequenceConstruct") && std::ranges::count(node.inputs(), nullptr) > 0) {
    node.set_signature(open_signature("prim::ListConstruct"));
  } else if (node.is("prim::Constant")) {
    translate_constant(node);
  } else if (is_torchscript_placeholder(node)) {
    rename(node);
    translate_arguments(node);
  }
}

void forget_sizes(Type& type) {
  if (type.shape) std::ranges::generate(*type.shape, Dim::fresh);
}

/// Past a placeholder, the exporter declares the sizes of its sample, whichever axes are dynamic.
void forget_declared_sizes(Graph& graph) {
  for (const Node& node : graph) {
    for (Value* output : node.outputs()) forget_sizes(output->type);
  }
  for (std::size_t index = 0; index < graph.outputs().size(); ++index) forget_sizes(graph.output_slot(index).declared);
}

void translate_graph(Graph& graph) {
  const bool is_torchscript = any_node(graph, [](const Node& node) {
    return node.signature().family == Signature::Family::open && node.signature().domain != dynamo_domain &&
           is_torchscript_placeholder(node);
  });
  if (is_torchscript) {
    std::vector<Node*> nodes;
    walk(graph, [&](Node& node) { nodes.push_back(&node); });
    for (Node* node : nodes) translate_torchscript_node(*node);
    restore_wrapped_numbers(graph);
    walk_graphs(graph, forget_declared_sizes);
  }
  walk(graph, [](Node& node) {
    if (node.signature().domain == dynamo_domain) translate_dynamo_node(node);
  });
}

}  // namespace

void translate_dialects(Model& model, const std::string& path) {
  const std::vector<Graph*> graphs = bodies_of(model);
  const auto form = model.opsets.find(placeholder_form_domain);
  if (form == model.opsets.end()) {
    for (Graph* graph : graphs) translate_graph(*graph);
    return;
  }
  if (form->second > placeholder_form_version) {
    fail(Status::file, "{} has placeholders of version {}, and this release reads up to {}. Update suture.", path,
         form->second, placeholder_form_version);
  }
  model.opsets.erase(form);
  for (const Graph* graph : graphs) walk(*graph, resolve_saved_overload);
}

}  // namespace suture

#include "ir/text.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <unordered_map>

#include "support/spelling.hpp"

namespace suture {
namespace {

constexpr std::int64_t most_shown_elements = 8;

std::string tensor_text(const Tensor& tensor) {
  if (!is_small(tensor)) return fmt::format("<{}>", tensor.type());
  const std::string elements = is_floating(tensor.dtype()) ? fmt::format("{:.7g}", fmt::join(tensor.reals(), ", "))
                                                           : fmt::format("{}", fmt::join(tensor.ints(), ", "));
  return tensor.shape().empty() ? elements : fmt::format("[{}]", elements);
}

struct AttributeText {
  std::string operator()(double real) const { return fmt::format("{:.7g}", real); }
  std::string operator()(const Reals& reals) const { return fmt::format("[{:.7g}]", fmt::join(reals, ", ")); }
  std::string operator()(const std::string& text) const { return fmt::format("{:?}", text); }
  std::string operator()(const Tensor& tensor) const { return tensor_text(tensor); }
  std::string operator()(const AttributeReference& reference) const { return "@" + reference.name; }
  std::string operator()(const OpaqueAttribute& opaque) const { return fmt::format("<{} bytes>", opaque.bytes.size()); }
  std::string operator()(const auto& other) const { return fmt::format("{}", other); }
};

class Printer {
 public:
  std::string text;

  void graph(std::string_view title, const Graph& graph, int indent) {
    line(indent, fmt::format("{}({}) {{", title, definitions(graph.inputs())));
    for (const Value* weight : graph.initializers()) {
      if (!weight->is_graph_input() && !is_small(*weight->initializer()))
        line(indent + 1, fmt::format("weight {}: {}", name(*weight), weight->type));
    }
    for (const Node& each : graph) node(each, indent + 1);
    line(indent + 1, fmt::format("return {}", fmt::join(uses(graph.outputs()), ", ")));
    line(indent, "}");
  }

  std::string statement(const Node& node) {
    std::vector<std::string> arguments = uses(node.inputs());
    for (const auto& [key, value] : node.attributes) arguments.push_back(fmt::format("{}={}", key, to_text(value)));
    const std::string results = node.outputs().empty() ? "" : definitions(node.outputs()) + " = ";
    const std::string source = node.origin && !node.origin->source.empty() ? "  # " + node.origin->source : "";
    return fmt::format("{}{}({}){}", results, node.signature().full_name(), fmt::join(arguments, ", "), source);
  }

 private:
  void line(int indent, std::string_view content) {
    text += fmt::format("{:{}}{}\n", "", 2 * indent, on_one_line(content));
  }

  std::string name(const Value& value) {
    return value.name.empty() ? fmt::format("%{}", numbers_.try_emplace(&value, numbers_.size()).first->second)
                              : value.name;
  }

  std::string definitions(std::span<Value* const> values) {
    std::vector<std::string> each;
    for (const Value* value : values)
      each.push_back(value->type.kind == Type::Kind::unknown ? name(*value)
                                                             : fmt::format("{}: {}", name(*value), value->type));
    return fmt::format("{}", fmt::join(each, ", "));
  }

  std::vector<std::string> uses(std::span<Value* const> values) {
    std::vector<std::string> each;
    for (const Value* value : values) {
      const Tensor* constant = value != nullptr ? value->constant() : nullptr;
      each.push_back(value == nullptr                             ? "None"
                     : constant != nullptr && is_small(*constant) ? tensor_text(*constant)
                                                                  : name(*value));
    }
    return each;
  }

  void node(const Node& node, int indent) {
    const Tensor* constant = node.outputs().empty() ? nullptr : node.output().constant();
    if (constant != nullptr && is_small(*constant)) return;
    line(indent, statement(node));
    for (const Subgraph& inner : node.subgraphs()) graph(inner.name, *inner.graph, indent + 1);
  }

  std::unordered_map<const Value*, std::size_t> numbers_;
};

}  // namespace

bool is_small(const Tensor& tensor) {
  return tensor.has_numbers() && tensor.shape().size() <= 1 && tensor.element_count() <= most_shown_elements;
}

std::string to_text(const AttributeValue& value) { return std::visit(AttributeText{}, value); }

std::string to_text(const Node& node) { return Printer().statement(node); }

std::string to_text(const Graph& graph) {
  Printer printer;
  printer.graph("graph", graph, 0);
  return std::move(printer.text);
}

std::string to_text(const Model& model) {
  Printer printer;
  printer.graph("graph", *model.graph, 0);
  for (const Function& function : model.functions)
    printer.graph(fmt::format("function {}::{}", function.domain, function.name), *function.body, 0);
  return std::move(printer.text);
}

}  // namespace suture

#include "ir/text.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <iomanip>
#include <range/v3/view/transform.hpp>
#include <sstream>
#include <unordered_map>
#include <unordered_set>

#include "ir/text_reader.hpp"
#include "support/spelling.hpp"

namespace suture {
namespace {

constexpr std::int64_t most_shown_elements = 8;

template <class Range, class Text>
std::string comma_separated(const Range& items, Text text) {
  return fmt::to_string(fmt::join(items | ranges::views::transform(text), ", "));
}

std::string in_quotes(const std::string& text) {
  return on_one_line(printable((std::ostringstream() << std::quoted(text)).str()));
}

/// The fewest digits that read back as the same float32.
std::string float_text(double real) { return fmt::to_string(static_cast<float>(real)); }

bool looks_integral(std::string_view numbers) { return numbers.find_first_of(".en") == std::string_view::npos; }

struct AttributeText {
  std::string operator()(double real) const { return float_text(real); }
  std::string operator()(const Reals& reals) const { return "[" + comma_separated(reals, float_text) + "]"; }
  std::string operator()(const std::string& text) const { return in_quotes(text); }
  std::string operator()(const std::vector<std::string>& all) const {
    return "[" + comma_separated(all, in_quotes) + "]";
  }
  std::string operator()(const AttributeReference& reference) const { return "@" + reference.name; }
  std::string operator()(const OpaqueAttribute& opaque) const { return fmt::format("<{} bytes>", opaque.bytes.size()); }
  std::string operator()(const auto& other) const { return fmt::format("{}", other); }
  std::string operator()(const Tensor& tensor) const {
    if (!is_small(tensor)) return fmt::format("<{}>", tensor.type());
    const std::string elements = !is_floating(tensor.dtype())       ? fmt::to_string(fmt::join(tensor.ints(), ", "))
                                 : tensor.dtype() == DType::float64 ? fmt::to_string(fmt::join(tensor.reals(), ", "))
                                                                    : comma_separated(tensor.reals(), float_text);
    return tensor.shape().empty() ? elements : "[" + elements + "]";
  }
};

/// A small tensor, with its dtype only where the reader would take it for another.
std::string constant_text(const Tensor& tensor, ImpliedDType implied) {
  const std::string text = AttributeText{}(tensor);
  return implied.of(looks_integral(text)) == tensor.dtype() ? text : fmt::format("{}({})", tensor.dtype(), text);
}

std::string attribute_text(const Signature& signature, const Attribute& attribute) {
  if (const auto* tensor = std::get_if<Tensor>(&attribute.value); tensor != nullptr && is_small(*tensor))
    return constant_text(*tensor, ImpliedDType::of_attribute(signature, attribute.name));
  std::string text = to_text(attribute.value);
  const bool is_real =
      std::holds_alternative<double>(attribute.value) || std::holds_alternative<Reals>(attribute.value);
  if (is_real && text != "[]" && looks_integral(text) && signature.attribute(attribute.name) == nullptr)
    text.insert(text.find_last_not_of(']') + 1, ".0");
  return text;
}

class Printer {
 public:
  std::string text;

  void graph(std::string_view title, const Graph& graph, int indent) {
    const std::size_t outer_names = names_in_order_.size();
    line(indent, fmt::format("{}({}) {{", title, definitions(graph.inputs())));
    for (const Value* weight : graph.initializers()) {
      const Tensor& tensor = *weight->initializer();
      if (is_shown_in_place(*weight)) continue;
      line(indent + 1, fmt::format("weight {}: {}{}", label(*weight), tensor.type(),
                                   is_small(tensor) ? "=" + to_text(tensor) : ""));
    }
    for (const Node& each : graph) node(each, indent + 1);
    line(indent + 1, fmt::format("return {}", fmt::join(uses(graph.exit()), ", ")));
    line(indent, "}");
    for (; names_in_order_.size() > outer_names; names_in_order_.pop_back()) names_.erase(names_in_order_.back());
  }

  std::string statement(const Node& node) {
    std::vector<std::string> arguments = uses(node);
    for (const Attribute& attribute : node.attributes)
      arguments.push_back(fmt::format("{}={}", attribute.name, attribute_text(node.signature(), attribute)));
    const std::string results = node.outputs().empty() ? "" : definitions(node.outputs()) + " = ";
    const std::string source = node.origin && !node.origin->source.empty() ? "  # " + node.origin->source : "";
    return fmt::format("{}{}({}){}", results, node.signature().full_name(), fmt::join(arguments, ", "), source);
  }

 private:
  void line(int indent, std::string_view content) {
    text += fmt::format("{:{}}{}\n", "", 2 * indent, on_one_line(content));
  }

  /// A value without a name, or with that of another in scope, gets a number.
  const std::string& label(const Value& value) {
    std::string& label = labels_[&value];
    if (!label.empty()) return label;
    if (!value.name.empty()) label = is_bare_name(value.name) ? value.name : in_quotes(value.name);
    if (!value.name.empty() && names_.insert(value.name).second) {
      names_in_order_.emplace_back(value.name);
    } else {
      label += fmt::format("%{}", next_number_++);
    }
    return label;
  }

  std::string definitions(std::span<Value* const> values) {
    return comma_separated(values, [&](const Value* value) {
      return value->type.kind == Type::Kind::unknown ? label(*value)
                                                     : fmt::format("{}: {}", label(*value), value->type);
    });
  }

  std::vector<std::string> uses(const Node& user) {
    std::vector<std::string> each;
    for (const Value* value : user.inputs()) {
      each.push_back(value == nullptr ? "None"
                     : is_shown_in_place(*value)
                         ? constant_text(*value->constant(), ImpliedDType::of_input(user, each.size()))
                         : label(*value));
    }
    return each;
  }

  void node(const Node& node, int indent) {
    if (node.outputs().size() == 1 && is_shown_in_place(node.output())) return;
    line(indent, statement(node));
    for (const Subgraph& inner : node.subgraphs()) graph(inner.name, *inner.graph, indent + 1);
  }

  std::unordered_map<const Value*, std::string> labels_;
  std::size_t next_number_ = 0;
  /// The names in scope.
  std::unordered_set<std::string_view> names_;
  std::vector<std::string_view> names_in_order_;
};

}  // namespace

bool is_small(const Tensor& tensor) {
  return tensor.has_numbers() && tensor.shape().size() <= 1 && tensor.element_count() <= most_shown_elements;
}

bool is_shown_in_place(const Value& value) { return value.constant() != nullptr && is_small(*value.constant()); }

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

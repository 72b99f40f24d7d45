#include "inspect/draw/dot.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <boost/locale/utf.hpp>
#include <set>
#include <unordered_map>

#include "inspect/draw/markup.hpp"
#include "ir/excerpt.hpp"
#include "ir/text.hpp"
#include "support/spelling.hpp"

namespace suture {
namespace {

constexpr std::string_view preamble = R"(digraph model {
graph [bgcolor="white", fontname="Helvetica", fontsize=10, nodesep=0.3, ranksep=0.25, pad=0.1];
node [fontname="Helvetica", fontsize=12, fontcolor="#1f2937", shape=box, style="rounded,filled", fillcolor="#f8fafc", color="#94a3b8", margin="0.09,0.06", width=0.3, height=0.3];
edge [fontname="Helvetica", fontsize=9, fontcolor="#64748b", color="#94a3b8", arrowsize=0.6];
)";
constexpr std::string_view port_look = R"(fillcolor="#dbeafe", color="#dbeafe", fontcolor="#1e40af", fontsize=11)";
constexpr std::string_view cut_look = R"(style="rounded,dotted", fontcolor="#64748b", fontsize=10)";
constexpr std::string_view placeholder_look =
    R"(, style="rounded,filled,dashed", fillcolor="#fef3c7", color="#d97706")";
constexpr std::string_view highlighted_look = R"(, color="#2563eb", penwidth=2.5)";
constexpr std::size_t most_arguments = 10;

/// As text in a label, quoted or HTML-like: Graphviz reads entities in both. Of a long one, the middle is left out.
std::string label_text(std::string_view text) {
  constexpr std::size_t kept_at_each_end = 40;
  const auto start_of_character = [&](std::size_t at) {
    while (at > 0 && boost::locale::utf::utf_traits<char>::is_trail(text[at])) --at;
    return at;
  };
  const std::string shown = text.size() <= 2 * kept_at_each_end
                                ? std::string(text)
                                : fmt::format("{}...{}", text.substr(0, start_of_character(kept_at_each_end)),
                                              text.substr(start_of_character(text.size() - kept_at_each_end)));
  std::string label;
  // Graphviz would put the name of the node in place of `\N`.
  for (const char letter : escaped(on_one_line(shown))) label.append(letter == '\\' ? 2 : 1, letter);
  return label.empty() ? " " : label;
}

std::string plain_label(std::string_view text) { return fmt::format(R"("{}")", label_text(text)); }

std::string small_row(std::string_view colour, std::string_view text) {
  return fmt::format(R"(<tr><td align="left"><font point-size="9" color="{}">{}</font></td></tr>)", colour,
                     label_text(text));
}

/// A size that is a long formula is left out, since it would push the boxes apart.
std::string type_text(Type type) {
  constexpr std::size_t longest_formula = 16;
  if (type.shape) {
    std::ranges::replace_if(
        *type.shape,
        [](Dim size) { return !size.is_symbol() && format_as(size).size() > longest_formula && !size.is_constant(); },
        Dim::symbol("\u2026"));
  }
  return format_as(type);
}

/// The elements of a bias would only widen the box.
std::string tensor_text(const Tensor& tensor) {
  constexpr std::size_t widest = 20;
  const std::string elements = is_small(tensor) ? to_text(tensor) : "";
  const bool is_telling = !elements.empty() && (elements.size() <= widest || !is_floating(tensor.dtype()));
  return is_telling ? elements : format_as(tensor.type());
}

/// Nothing for a value that is computed, or fed.
std::optional<std::string> literal_text(const Value* value) {
  if (value == nullptr) return "None";
  if (const Tensor* tensor = value->initializer() != nullptr ? value->initializer() : value->constant())
    return tensor_text(*tensor);
  const Node* producer = value->producer();
  if (producer == nullptr || !is_literal(*producer)) return std::nullopt;
  if (!producer->is("prim::ListConstruct"))
    return producer->attributes.empty() ? "None" : to_text(producer->attributes.front().value);
  std::vector<std::string> items;
  for (const Value* item : producer->inputs()) items.push_back(*literal_text(item));
  return fmt::format("[{}]", fmt::join(items, ", "));
}

/// Where the overload is open, the name that all of them agree on.
std::string parameter_name(const Node& node, std::size_t index) {
  const Signature* own = &node.signature();
  std::set<std::string> names;
  for (const Signature* each : own->family == Signature::Family::open ? torch_overloads(own->name)
                                                                      : std::span<const Signature* const>(&own, 1)) {
    const Parameter* parameter = each->input_at(index);
    if (parameter != nullptr && !parameter->variadic && parameter->name != "out") names.insert(parameter->name);
  }
  return names.size() == 1 ? *names.begin() : fmt::format("#{}", index);
}

class DotWriter {
 public:
  DotWriter(const Graph& graph, const DotStyle& style) : style_(&style) {
    add_nodes(graph);
    for (std::size_t index = 0; index < graph.outputs().size(); ++index) {
      const OutputSlot& slot = graph.output_slot(index);
      const Value& value = *graph.outputs()[index];
      add_edge(value, add_port(slot.name.empty() ? "result" : slot.name, &slot), "",
               value.type.is_ranked() || !slot.declared.is_ranked() ? value.type : slot.declared);
    }
  }

  /// An edge comes after all clusters, since naming a box inside one would move it there.
  std::string text() const { return fmt::format("{}{}{}}}\n", preamble, boxes_, edges_); }

 private:
  std::size_t add_box(std::string_view label, std::string_view look) {
    boxes_ += fmt::format("n{} [label={}{}];\n", count_, label, look);
    return count_++;
  }

  std::size_t add_port(std::string_view name, const void* port) {
    return add_box(plain_label(name), fmt::format(", {}", style_->cuts.contains(port) ? cut_look : port_look));
  }

  void add_edge(const Value& value, std::size_t to, std::string_view role, const Type& type) {
    if (!box_of_.contains(&value))
      box_of_[&value] = add_box(plain_label(literal_text(&value).value_or(value.name)), fmt::format(", {}", cut_look));
    const bool has_type = type.kind != Type::Kind::unknown && (!type.is_tensor() || type.dtype != DType::undefined);
    const bool has_siblings = value.producer() != nullptr && value.producer()->outputs().size() > 1;
    const std::string label =
        fmt::format("  {}{}{}{}", role, role.empty() || !has_type ? "" : ": ", has_type ? type_text(type) : "",
                    has_siblings ? fmt::format(" (result {})", value.index()) : "");
    edges_ += fmt::format("n{} -> n{} [label={}];\n", box_of_.at(&value), to, plain_label(label));
  }

  void add_nodes(const Graph& graph) {
    for (const Value* input : graph.inputs()) {
      if (input->initializer() == nullptr) box_of_[input] = add_port(input->name, input);
    }
    for (const Node& node : graph) {
      if (!is_literal(node)) add_node(node);
    }
  }

  void add_node(const Node& node) {
    for (const auto& [role, inner] : node.subgraphs()) {
      boxes_ += fmt::format(
          "subgraph cluster{} {{\nlabel=<{}>; labeljust=l; style=rounded; color=\"#c4b5fd\"; bgcolor=\"#faf8ff\"; "
          "fontcolor=\"#6d28d9\";\n",
          count_++, label_text(role.substr(0, role.rfind("_branch"))));
      add_nodes(*inner);
      // A graph that gives only constants would have no box, and so no frame.
      for (const Value* output : inner->outputs()) {
        if (const auto literal = literal_text(output); literal && !box_of_.contains(output))
          box_of_[output] = add_box(plain_label(*literal), fmt::format(", {}", cut_look));
      }
      boxes_ += "}\n";
    }
    const bool is_placeholder =
        !node.is_standard() && (style_->model == nullptr || style_->model->function_called_by(node) == nullptr);
    const std::size_t box =
        add_box(label_of(node, is_placeholder), fmt::format("{}{}", is_placeholder ? placeholder_look : "",
                                                            &node == style_->highlighted ? highlighted_look : ""));
    for (const Value* output : node.outputs()) box_of_[output] = box;
    add_edges_into(node, box);
  }

  void add_edges_into(const Node& node, std::size_t box) {
    const auto is_wired = [](const Value* input) { return !literal_text(input); };
    const bool has_several = std::ranges::count_if(node.inputs(), is_wired) > 1 || !node.subgraphs().empty();
    for (std::size_t index = 0; index < node.inputs().size(); ++index) {
      if (const Value* input = node.input(index); is_wired(input))
        add_edge(*input, box, has_several ? parameter_name(node, index) : "", input->type);
    }
    for (const auto& [role, inner] : node.subgraphs()) {
      for (std::size_t index = 0; index < inner->outputs().size(); ++index) {
        const Value& output = *inner->outputs()[index];
        add_edge(output, box, inner->outputs().size() > 1 ? fmt::format("#{}", index) : "", output.type);
      }
    }
  }

  std::string label_of(const Node& node, bool is_placeholder) const {
    std::vector<std::string> arguments;
    for (std::size_t index = 0; index < node.inputs().size(); ++index) {
      const std::optional<std::string> literal = literal_text(node.input(index));
      if (literal && literal != "None")
        arguments.push_back(fmt::format("{} = {}", parameter_name(node, index), *literal));
    }
    for (const auto& [name, value] : node.attributes) {
      const auto* number = node.is("Cast") && name == "to" ? std::get_if<std::int64_t>(&value) : nullptr;
      const std::optional<DType> dtype = number != nullptr ? dtype_from_onnx(*number) : std::nullopt;
      arguments.push_back(fmt::format("{} = {}", name, dtype ? fmt::to_string(*dtype) : to_text(value)));
    }
    if (const std::size_t count = arguments.size(); count > most_arguments) {
      arguments.resize(most_arguments - 1);
      arguments.push_back(fmt::format("and {} more", count - arguments.size()));
    }
    std::string rows =
        fmt::format(R"(<tr><td align="left"><b>{}</b></td></tr>)", label_text(node.signature().full_name()));
    if (is_placeholder) rows += small_row("#b45309", "placeholder");
    for (const std::string& argument : arguments) rows += small_row("#334155", argument);
    if (style_->shows_places && !node.name.empty()) rows += small_row("#64748b", node.name);
    if (style_->shows_places && node.origin && !node.origin->source.empty())
      rows += small_row("#64748b", node.origin->source);
    return fmt::format(R"(<<table border="0" cellspacing="0" cellpadding="1">{}</table>>)", rows);
  }

  const DotStyle* style_;
  std::string boxes_;
  std::string edges_;
  std::size_t count_ = 0;
  std::unordered_map<const Value*, std::size_t> box_of_;
};

}  // namespace

std::string to_dot(const Graph& graph, const DotStyle& style) { return DotWriter(graph, style).text(); }

}  // namespace suture

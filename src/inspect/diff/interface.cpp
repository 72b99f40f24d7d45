#include "inspect/diff/interface.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "ir/bodies.hpp"

namespace suture::diffing {
namespace {

struct Port {
  std::string name;
  Type type;
  Id vertex;
};
using Ports = std::vector<Port>;
/// Null for one that the model lacks.
using PortPair = Both<const Port*>;

Ports inputs_of(const Graph& graph, const Structure& structure) {
  Ports ports;
  for (const Value* input : graph.inputs()) {
    if (input->initializer() == nullptr) ports.push_back({input->name, input->type, structure.inputs[ports.size()]});
  }
  return ports;
}

Ports outputs_of(const Graph& graph, const Structure& structure) {
  Ports ports;
  for (const Value* output : graph.outputs()) {
    const OutputSlot& slot = graph.output_slot(ports.size());
    ports.push_back(
        {slot.name, slot.declared.is_ranked() ? slot.declared : output->type, structure.outputs[ports.size()]});
  }
  return ports;
}

std::vector<PortPair> pair_up(const Both<Ports>& ports) {
  std::multimap<std::string_view, const Port*> by_name;
  for (const Port& port : ports[1]) by_name.emplace(port.name, &port);
  std::vector<PortPair> pairs;
  for (const Port& port : ports[0]) {
    const auto namesake = by_name.extract(port.name);
    pairs.push_back({&port, namesake ? namesake.mapped() : nullptr});
  }
  std::vector<const Port*> rest;
  for (const auto& [name, port] : by_name) rest.push_back(port);
  std::ranges::sort(rest);
  auto next = rest.begin();
  for (PortPair& pair : pairs) {
    if (pair[1] == nullptr && next != rest.end()) pair[1] = *next++;
  }
  while (next != rest.end()) pairs.push_back({nullptr, *next++});
  return pairs;
}

/// Formats types without the names of their sizes. Among inputs it matters which sizes are the same one.
class Anonymizer {
 public:
  explicit Anonymizer(bool tells_sizes_apart) : tells_sizes_apart_(tells_sizes_apart) {}

  std::string operator()(const Type& type) {
    std::string text = fmt::format("{} {} {}", static_cast<int>(type.kind), type.dtype, type.shape.has_value());
    for (const Dim size : type.shape.value_or(Shape{})) {
      text += size.is_constant()   ? fmt::format(" {}", size)
              : tells_sizes_apart_ ? fmt::format(" #{}", numbers_.try_emplace(size, numbers_.size()).first->second)
                                   : " #";
    }
    return type.element ? text + (*this)(*type.element) : text;
  }

  /// Keeps a type that differs from shifting the numbers of the sizes after it.
  void forget_from(std::size_t count) {
    std::erase_if(numbers_, [&](const auto& entry) { return entry.second >= count; });
  }
  std::size_t count() const { return numbers_.size(); }

 private:
  bool tells_sizes_apart_;
  std::unordered_map<Dim, std::size_t> numbers_;
};

void compare_ports(std::string_view role, const Both<Ports>& ports, Difference& difference,
                   std::vector<Both<Id>>& vertices) {
  Both<Anonymizer> anonymous{Anonymizer(role == "input"), Anonymizer(role == "input")};
  const auto type_of = [](const Port* port) { return port != nullptr ? format_as(port->type) : ""; };
  std::vector<const Port*> order;
  for (const auto& [a, b] : pair_up(ports)) {
    const std::size_t known = anonymous[0].count();
    if (a == nullptr || b == nullptr || anonymous[0](a->type) != anonymous[1](b->type)) {
      difference.interface.push_back(
          {fmt::format("{} {}", role, (a != nullptr ? a : b)->name), type_of(a), type_of(b)});
      for (Anonymizer& each : anonymous) each.forget_from(known);
    }
    if (a == nullptr || b == nullptr) continue;
    if (a->name != b->name) difference.notes.push_back(fmt::format("The {} {} is now {}.", role, a->name, b->name));
    vertices.push_back({a->vertex, b->vertex});
    order.push_back(b);
  }
  if (!std::ranges::is_sorted(order)) difference.notes.push_back(fmt::format("The {}s are in another order.", role));
}

/// What else a caller or a runtime sees.
std::map<std::string, std::string> properties_of(const Model& model) {
  std::map<std::string, std::string> properties;
  Opsets used;
  for (const Graph* body : bodies_of(model)) {
    walk(*body, [&](const Node& node) {
      if (const auto opset = model.opsets.find(node.signature().domain); opset != model.opsets.end())
        used.insert(*opset);
    });
  }
  for (const auto& [domain, version] : used)
    properties[domain.empty() ? "opset" : "opset of " + domain] = std::to_string(version);
  properties["weights that are inputs too"] =
      std::to_string(std::ranges::count_if(model.graph->initializers(), &Value::is_graph_input));
  return properties;
}

}  // namespace

std::vector<Both<Id>> compare_interfaces(const Both<Model>& models, const Both<Structure>& structures,
                                         Difference& difference) {
  std::vector<Both<Id>> vertices;
  for (const auto& [role, list] : {std::pair{"input", &inputs_of}, {"output", &outputs_of}}) {
    compare_ports(role, {list(*models[0].graph, structures[0]), list(*models[1].graph, structures[1])}, difference,
                  vertices);
  }
  std::map<std::string, Both<std::string>> properties;
  for (const int side : {0, 1}) {
    for (auto& [name, value] : properties_of(models[side])) properties[name][side] = std::move(value);
  }
  for (const auto& [name, values] : properties) {
    if (values[0] != values[1]) difference.interface.push_back({name, values[0], values[1]});
  }
  return vertices;
}

}  // namespace suture::diffing

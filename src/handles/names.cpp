#include "handles/names.hpp"

#include <algorithm>

#include "formats/onnx/names.hpp"
#include "handles/links.hpp"
#include "support/fail.hpp"
#include "support/spelling.hpp"

namespace suture::graph::detail {
namespace {

using Renamings = std::vector<std::pair<ir::Value*, std::string>>;

void for_each_value(const ir::Graph& graph, const std::function<void(ir::Value*)>& visit) {
  std::ranges::for_each(graph.inputs(), visit);
  std::ranges::for_each(graph.initializers(), visit);
  for (const ir::Node& node : graph) std::ranges::for_each(node.outputs(), visit);
}

void collect(const ir::Graph& graph, GraphNames& names, Renamings& renamings) {
  for_each_value(graph, [&](ir::Value* value) {
    if (names.of(*value) != value->name) renamings.emplace_back(value, names.of(*value));
  });
  for (const ir::Node& node : graph) {
    for (const Subgraph& inner : node.subgraphs()) {
      GraphNames nested(*inner.graph, GraphNames::Role::nested, &names, false);
      collect(*inner.graph, nested, renamings);
    }
  }
}

/// The index is not updated on removal or renaming, so each entry is checked before use.
template <class Part>
Part* find(const std::unordered_map<std::string, Part*>& index, const std::string& name) {
  const auto entry = index.find(name);
  return entry != index.end() && entry->second->name == name && is_present(*entry->second) ? entry->second : nullptr;
}

}  // namespace

void settle_names(ir::Model& model) {
  ir::Graph& main = *model.graph;
  GraphNames names(main, GraphNames::Role::main, nullptr, false);
  Renamings renamings;
  collect(main, names, renamings);
  for (const Function& function : model.functions) {
    GraphNames own(*function.body, GraphNames::Role::function, nullptr, false);
    collect(*function.body, own, renamings);
  }
  std::vector<std::string> output_names;
  for (const GraphNames::Output& output : names.outputs()) output_names.emplace_back(output.name);
  for (auto& [value, name] : renamings) value->name = std::move(name);
  for (std::size_t index = 0; index < output_names.size(); ++index) {
    if (names.outputs()[index].needs_identity) main.set_output(index, passed_on(model, *main.outputs()[index]));
    main.outputs()[index]->name = main.output_slot(index).name = output_names[index];
  }
}

ir::Value& passed_on(ir::Model& model, ir::Value& value) {
  const int opset = model.opset();
  const Signature* identity = onnx_signature("Identity", opset);
  ir::Value& result = model.graph->append(identity ? *identity : *onnx_signature("Identity"), {&value}).output();
  result.type = value.type;
  return result;
}

void Names::read() {
  values_.clear();
  nodes_.clear();
  walk_graphs(*main_, [&](const ir::Graph& graph) {
    for_each_value(graph, [&](ir::Value* value) { values_.emplace(value->name, value); });
    for (ir::Node& node : graph) nodes_.emplace(node.name, &node);
  });
  values_.erase("");
  nodes_.erase("");
}

template <class Part>
Part& Names::look_up(const Index<Part>& index, std::string_view what, std::string_view name) {
  if (Part* known = find(index, std::string(name))) return *known;
  read();
  if (Part* found = find(index, std::string(name))) return *found;
  std::vector<std::string> known;
  for (const auto& entry : index) known.push_back(entry.first);
  std::ranges::sort(known);
  fail(Status::usage, "the model has no {} {:?}{}", what, name, suggestion(name, known));
}

ir::Value& Names::value(std::string_view name) { return look_up(values_, "value", name); }
ir::Node& Names::node(std::string_view name) { return look_up(nodes_, "node", name); }

void Names::require_free(const std::string& name) const {
  if (name.empty()) fail(Status::usage, "a value needs a name that is not empty");
  if (find(values_, name) != nullptr) fail(Status::usage, "the model has a value {:?} already", name);
}

std::string Names::invent(const std::string& stem) {
  std::string name = stem;
  while (find(values_, name) != nullptr) name = fmt::format("{}_{}", stem, ++last_suffix_);
  return name;
}

void Names::give(ir::Value& value, std::string name) {
  value.name = name;
  values_[std::move(name)] = &value;
}

}  // namespace suture::graph::detail

#include "diagnostics/example_recorder.hpp"

#include <algorithm>

#include "ir/dead_code.hpp"
#include "ir/text.hpp"

namespace suture {
namespace {

/// A rewrite may leave a whole branch of the graph dead. Showing its last nodes is enough.
constexpr std::size_t most_replaced_nodes = 40;

/// The roots, and the nodes that only they need.
std::vector<const Node*> replaced_nodes(const std::vector<Node*>& roots, std::span<Value* const> kept) {
  std::vector<const Node*> nodes(roots.begin(), roots.end());
  const auto is_replaced = [&](const Node* node) { return std::ranges::count(nodes, node) > 0; };
  const auto is_unneeded = [&](const Value* value) {
    return std::ranges::count(kept, value) == 0 && std::ranges::all_of(value->uses(), is_replaced, &Use::user);
  };
  for (std::size_t next = 0; next < nodes.size(); ++next) {
    for (const Value* operand : operands(*nodes[next])) {
      const Node* producer = operand->producer();
      if (nodes.size() < most_replaced_nodes && producer != nullptr && &producer->graph() == &roots.front()->graph() &&
          !is_replaced(producer) && std::ranges::all_of(producer->outputs(), is_unneeded)) {
        nodes.push_back(producer);
      }
    }
  }
  return nodes;
}

/// The copies of one value get the same name.
void name_inputs(const Excerpt& before, const Excerpt& after) {
  std::size_t count = 0;
  const auto name_the_rest = [&](const Graph& graph) {
    for (Value* input : graph.inputs()) {
      if (input->name.empty()) input->name = "x" + std::to_string(++count);
    }
  };
  name_the_rest(*before.graph);
  for (const auto& [value, copy] : after.copies) {
    if (copy->name.empty() && before.copies.contains(value)) copy->name = before.copies.at(value)->name;
  }
  name_the_rest(*after.graph);
}

}  // namespace

void ExampleRecorder::add(std::string_view name, Excerpt before, Excerpt after) {
  Graph& graph = *after.graph;
  name_inputs(before, after);
  remove_dead_code(graph);
  for (std::size_t index = graph.inputs().size(); index-- > 0;) {
    if (graph.inputs()[index]->uses().empty()) graph.remove_input(index);
  }
  if (before.graph->outputs().size() == graph.outputs().size()) {
    for (std::size_t index = 0; index < graph.outputs().size(); ++index)
      graph.output_slot(index).name = before.graph->output_slot(index).name;
  }
  examples_.emplace(name, Example{std::move(before.graph), std::move(after.graph)});
}

void ExampleRecorder::add_replacement(std::string_view name, const std::vector<Node*>& roots,
                                      const std::vector<Node*>& built, std::span<Value* const> old_values,
                                      std::span<Value* const> new_values) {
  add(name, excerpt(replaced_nodes(roots, new_values), old_values), excerpt({built.begin(), built.end()}, new_values));
}

const ExampleRecorder::Example* ExampleRecorder::find(std::string_view name) const {
  const auto found = examples_.find(name);
  return found == examples_.end() ? nullptr : &found->second;
}

RecordedExample::RecordedExample(ExampleRecorder* recorder, std::string_view name, const Node& node)
    : recorder_(recorder), name_(name), graph_(&node.graph()), previous_(node.previous()), next_(node.next()) {
  if (name.empty() || recorder == nullptr || recorder->find(name) != nullptr || !node.subgraphs().empty()) return;
  std::vector<Value*> results;
  for (Value* output : node.outputs()) {
    if (output->uses().empty()) continue;
    results.push_back(output);
    readers_.push_back(output->uses().front());
  }
  if (!results.empty()) before_ = excerpt({&node}, results);
}

RecordedExample::~RecordedExample() {
  if (!before_.graph || std::uncaught_exceptions() > 0) return;
  std::vector<const Node*> nodes;
  for (const Node* node = previous_ != nullptr ? previous_->next() : &*graph_->begin();
       node != nullptr && node != next_ && !node->is_exit(); node = node->next()) {
    nodes.push_back(node);
  }
  std::vector<Value*> results;
  results.reserve(readers_.size());
  for (const auto& [user, index] : readers_) results.push_back(user->input(index));
  Excerpt after = excerpt(std::move(nodes), results);
  if (to_text(*after.graph) != to_text(*before_.graph)) recorder_->add(name_, std::move(before_), std::move(after));
}

}  // namespace suture

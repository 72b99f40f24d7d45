#include "formats/onnx/names.hpp"

#include <fmt/format.h>
#include <onnx/onnx_pb.h>

namespace suture {
namespace {

bool can_be_left_out(const Value& output) {
  if (!output.name.empty() || !output.uses().empty()) return false;
  const Node& node = *output.producer();
  const Signature& signature = node.signature();
  if (signature.family != Signature::Family::onnx) return output.index() > 0 && !is_torch_domain(signature.domain);
  if (node.outputs().size() == 1 || node.attribute_or<std::int64_t>("training_mode", 0) != 0) return false;
  return output.index() < signature.outputs.size() && signature.outputs[output.index()].optional;
}

std::string_view stem_for(const Value& value) {
  if (!value.name.empty()) return value.name;
  if (value.producer() != nullptr) return value.producer()->signature().op_type;
  return value.is_graph_input() ? "input" : "constant";
}

}  // namespace

bool NameScope::claim(std::string_view name) {
  for (const NameScope* scope = outer_; scope != nullptr; scope = scope->outer_) {
    if (scope->taken_.contains(name)) return false;
  }
  return !name.empty() && taken_.insert(name).second;
}

std::string_view NameScope::invent(std::string_view stem) {
  // Counting in the outermost scope keeps thousands of branches from each trying the same names again.
  NameScope* outermost = this;
  while (outermost->outer_ != nullptr) outermost = outermost->outer_;
  std::size_t& suffix = outermost->last_suffixes_[std::string(stem)];
  std::string& name = invented_.emplace_back();
  while (!claim(name)) name = fmt::format("{}_{}", stem, ++suffix);
  return name;
}

GraphNames::GraphNames(const Graph& graph, Role role, GraphNames* outer, bool merge_tied)
    : graph_(&graph),
      outer_(outer),
      scope_(outer != nullptr ? &outer->scope_ : nullptr, graph.node_count() + graph.initializers().size()) {
  for (const Value* input : graph.inputs()) keep_or_defer(*input);
  if (outer == nullptr) reserve_sparse_initializers(graph);
  name_outputs(role);
  for (const Value* weight : graph.initializers()) {
    if (weight->is_graph_input() || assigned_.contains(weight)) continue;
    if (!merge_tied || !merge(*weight)) keep_or_defer(*weight);
  }
  for (const Node& node : graph) {
    for (const Value* output : node.outputs()) {
      if (!assigned_.contains(output) && !can_be_left_out(*output)) keep_or_defer(*output);
    }
  }
  for (const Value* value : deferred_) assigned_[value] = scope_.invent(stem_for(*value));
  for (std::size_t index = 0; index < outputs_.size(); ++index) {
    Output& output = outputs_[index];
    if (!output.name.empty()) continue;
    const Value& value = *graph.outputs()[index];
    const std::string& wanted = graph.output_slot(index).name;
    output.name = output.needs_identity ? scope_.invent(wanted.empty() ? "output" : wanted) : of(value);
  }
}

std::string_view GraphNames::of(const Value& value) const {
  for (const GraphNames* names = this; names != nullptr; names = names->outer_) {
    if (const auto found = names->assigned_.find(&value); found != names->assigned_.end()) return found->second;
    if (const auto found = names->merged_.find(&value); found != names->merged_.end()) return of(*found->second);
  }
  return value.name;
}

void GraphNames::keep_or_defer(const Value& value) {
  if (!scope_.claim(value.name)) deferred_.push_back(&value);
}

/// Those of nested graphs too: a sparse initializer cannot be renamed, so no value around it may take its name.
void GraphNames::reserve_sparse_initializers(const Graph& graph) {
  onnx::GraphProto carried;
  if (graph.annotations && carried.ParseFromString(graph.annotations->other_fields)) {
    for (const auto& sparse : carried.sparse_initializer()) {
      scope_.claim(sparse_names_.emplace_back(sparse.values().name()));
    }
  }
  for (const Node& node : graph) {
    for (const Subgraph& inner : node.subgraphs()) reserve_sparse_initializers(*inner.graph);
  }
}

/// Leaves the name of an output empty where it can be settled only after all the wanted names are taken.
void GraphNames::name_outputs(Role role) {
  boost::unordered_flat_set<const Value*> in_a_slot;
  for (std::size_t index = 0; index < graph_->outputs().size(); ++index) {
    const Value& value = *graph_->outputs()[index];
    const std::string& slot = graph_->output_slot(index).name;
    const bool is_first = in_a_slot.insert(&value).second && &value.graph() == graph_;
    const bool is_same_name = !slot.empty() && slot == of(value);
    Output& output = outputs_.emplace_back();

    const bool is_passed_through = is_first && is_same_name && value.is_graph_input() && role != Role::function;
    const bool is_repeated = !is_first && is_same_name && role == Role::main && assigned_.contains(&value);
    if (is_passed_through || is_repeated) continue;

    const bool is_own_weight = value.initializer() != nullptr && is_same_name && role == Role::main;
    output.needs_identity = !is_first || (value.producer() == nullptr && !is_own_weight);
    const std::string& wanted = slot.empty() && !output.needs_identity ? value.name : slot;
    if (!scope_.claim(wanted)) continue;
    output.name = wanted;
    if (!output.needs_identity) assigned_[&value] = wanted;
  }
}

bool GraphNames::merge(const Value& initializer) {
  for (const GraphNames* names = this; names != nullptr; names = names->outer_) {
    if (const auto twin = names->weights_.find(initializer.initializer()); twin != names->weights_.end()) {
      merged_[&initializer] = twin->second;
      return true;
    }
  }
  weights_[initializer.initializer()] = &initializer;
  return false;
}

}  // namespace suture

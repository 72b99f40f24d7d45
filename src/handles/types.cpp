#include "handles/types.hpp"

#include <algorithm>
#include <utility>

#include "analysis/shapes/infer.hpp"
#include "handles/functions.hpp"
#include "ir/clone.hpp"
#include "ir/inline_functions.hpp"
#include "ir/ops/signature_mismatch.hpp"
#include "ir/search.hpp"

namespace suture::graph::detail {
namespace {

void forget_false_declarations(ir::Graph& graph) {
  for (std::size_t index = 0; index < graph.outputs().size(); ++index) {
    ir::Type& declared = graph.output_slot(index).declared;
    const ir::Type& actual = graph.outputs()[index]->type;
    if (contradicts(declared, actual)) declared = actual;
  }
}

}  // namespace

void Types::prepare() {
  if (source_ == Source::file) infer_model(*model_);
  source_ = Source::inference;
}

void Types::touch(ir::Node& node) {
  is_touched_ = true;
  in_functions_.clear();
  if (const Function* function = function_around(*model_, node.graph())) {
    stale_bodies_.insert(function->body.get());
    return;
  }
  const auto is_current = [&](const ir::Node& each) { return !each.is_exit() && !stale_.contains(&each); };
  for (const ir::Node* each : downstream(*ancestor_in(*model_->graph, node), is_current)) stale_.insert(each);
}

void Types::touch_users(const ir::Value& value) {
  for (const Use& use : value.uses()) touch(*use.user);
}

ir::Type Types::inferred(const ir::Value& value) {
  prepare();
  if (!stale_bodies_.empty()) infer_all();
  if (const Function* function = function_around(*model_, value.graph())) {
    if (!in_functions_.contains(function->body.get())) infer_calls(*function);
    const auto& types = in_functions_.at(function->body.get());
    return types.contains(&value) ? types.at(&value) : value.type;
  }
  ir::Node* source = value.producer() != nullptr ? value.producer() : value.graph().owner();
  if (source != nullptr && !stale_.empty()) refresh(*ancestor_in(*model_->graph, *source));
  return value.type;
}

ir::Type Types::of(const ir::Value& value) {
  ir::Type type = inferred(value);
  if (type.shape) return type;
  for (const Use& use : value.uses()) {
    if (!use.user->is_exit()) continue;
    const ir::Type& declared = use.user->graph().output_slot(use.index).declared;
    if (type.kind == ir::Type::Kind::unknown) type = declared;
    if (!contradicts(type, declared)) type.shape = declared.shape;
  }
  return type;
}

void Types::settle() {
  if (is_touched_) infer_all();
}

void Types::infer_all() {
  // The results of a custom operator are as the file or the script has declared them.
  const auto is_declared = [](const ir::Node& node) {
    return std::ranges::none_of(node.outputs(),
                                [](const ir::Value* output) { return output->type.kind == ir::Type::Kind::unknown; });
  };
  // What a function declares of its values may have been true only before the edit.
  for (const ir::Graph* body : std::exchange(stale_bodies_, {})) {
    ir::walk(*body, [](const ir::Node& node) {
      if (!node.is_standard()) return;
      for (ir::Value* output : node.outputs()) output->type = {};
    });
  }
  infer_model(*model_, {.unknown_operator = is_declared});
  walk_graphs(*model_->graph, forget_false_declarations);
  stale_.clear();
  is_touched_ = false;
}

void Types::infer_calls(const Function& function) {
  // The entry comes first, so that this ends for a function that calls itself.
  auto& types = in_functions_[function.body.get()];
  ir::Model instance{.opsets = model_->opsets};
  for (const Function& each : model_->functions) instance.functions.push_back(clone(each));
  const auto infer_with = [&](const ir::Node* call) {
    ValueMap copies;
    instance.graph = clone(*function.body, nullptr, copies);
    if (call != nullptr) ir::walk(*instance.graph, [&](ir::Node& node) { bind_attributes(node, *call, function); });
    for (std::size_t index = 0; call != nullptr && index < function.body->inputs().size(); ++index) {
      if (const ir::Value* argument = call->input(index)) instance.graph->inputs()[index]->type = of(*argument);
    }
    infer_model(instance);
    for (const auto& [original, copy] : copies) {
      if (const auto [entry, is_new] = types.emplace(original, copy->type); !is_new)
        entry->second = join(entry->second, copy->type);
    }
  };
  const std::vector<ir::Node*> calls = calls_of(*model_, *function.body);
  if (calls.empty()) infer_with(nullptr);
  std::ranges::for_each(calls, infer_with);
}

void Types::refresh(ir::Node& node) {
  if (!stale_.contains(&node)) return;
  std::vector<ir::Node*> needed =
      upstream(operands(node), [&](const ir::Value& value) { return stale_.contains(value.producer()); });
  needed.push_back(&node);
  for (ir::Node* each : needed) {
    stale_.erase(each);
    // Only the inference of a whole model enters functions, and distrusts what subgraphs held before.
    if (!each->subgraphs().empty() || (!each->is_standard() && model_->function_called_by(*each))) return infer_all();
    if (!each->is_standard()) continue;
    for (ir::Value* output : each->outputs()) output->type = {};
    if (!signature_mismatch(*each, each->signature())) infer_node(*each);
  }
}

}  // namespace suture::graph::detail

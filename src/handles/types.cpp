#include "handles/types.hpp"

#include <algorithm>

#include "analysis/shapes/infer.hpp"
#include "ir/ops/signature_mismatch.hpp"
#include "ir/search.hpp"

namespace suture::graph::detail {
namespace {

bool is_standard(const ir::Node& node) { return node.signature().family == Signature::Family::onnx; }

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
  const auto is_current = [&](const ir::Node& each) { return !each.is_exit() && !stale_.contains(&each); };
  for (const ir::Node* each : downstream(*ancestor_in(*model_->graph, node), is_current)) stale_.insert(each);
}

void Types::touch_users(const ir::Value& value) {
  for (const Use& use : value.uses()) touch(*use.user);
}

ir::Type Types::of(const ir::Value& value) {
  prepare();
  ir::Node* source = value.producer() != nullptr ? value.producer() : value.graph().owner();
  if (source != nullptr && !stale_.empty()) refresh(*ancestor_in(*model_->graph, *source));
  ir::Type type = value.type;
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
  infer_model(*model_, {.unknown_operator = is_declared});
  walk_graphs(*model_->graph, forget_false_declarations);
  stale_.clear();
  is_touched_ = false;
}

void Types::refresh(ir::Node& node) {
  if (!stale_.contains(&node)) return;
  std::vector<ir::Node*> needed =
      upstream(operands(node), [&](const ir::Value& value) { return stale_.contains(value.producer()); });
  needed.push_back(&node);
  for (ir::Node* each : needed) {
    stale_.erase(each);
    // Only the inference of a whole model enters functions, and distrusts what subgraphs held before.
    if (!each->subgraphs().empty() || (!is_standard(*each) && model_->function_called_by(*each))) return infer_all();
    if (!is_standard(*each)) continue;
    for (ir::Value* output : each->outputs()) output->type = {};
    if (!signature_mismatch(*each, each->signature())) infer_node(*each);
  }
}

}  // namespace suture::graph::detail

// Walks a model, and merges the inferred types with those that values already have.
#include "analysis/shapes/infer.hpp"

#include <algorithm>

#include "analysis/shapes/walker.hpp"
#include "ir/clone.hpp"
#include "ir/dim/relations.hpp"
#include "ir/inline_functions.hpp"

namespace suture {
namespace inference {
namespace {

/// Both describe one value. A fresh symbol is equated with its counterpart, so that sizes built from either agree.
void merge_dims(Facts& facts, std::optional<Dims>& inferred, const std::optional<Dims>& known) {
  if (!inferred) inferred = known;
  if (!known || known->size() != inferred->size()) return;
  for (std::size_t index = 0; index < known->size(); ++index) {
    Dim& dim = (*inferred)[index];
    const Dim old = facts.resolved((*known)[index]);
    if (old == dim) continue;
    const bool is_tied = !(old.is_named() && dim.is_named()) && follows_from_sizes(old) && follows_from_sizes(dim);
    dim = is_tied ? facts.equate(dim, old) : is_plainer(old, dim) ? old : dim;
  }
}

Type merged(Facts& facts, Type inferred, const Type& known) {
  if (inferred.kind == Type::Kind::unknown) return known;
  if (inferred.kind != known.kind || contradicts(inferred, known)) return inferred;
  if (inferred.dtype == DType::undefined) inferred.dtype = known.dtype;
  merge_dims(facts, inferred.shape, known.shape);
  if (inferred.shape && constant_sizes(*inferred.shape)) merge_dims(facts, inferred.contents, known.contents);
  if (!inferred.element || (known.element && known.element->is_ranked() && !inferred.element->is_ranked())) {
    inferred.element = known.element;
  }
  return inferred;
}

/// Exporters declare the sizes of their sample on what they cannot infer. That shows as a PyTorch operator, or as a
/// result of fixed size from inputs that have none.
bool has_sample_sizes(const Node& node, const Shape& declared) {
  const auto is_dynamic = [](const Value* input) {
    return input && input->type.shape && !constant_sizes(*input->type.shape);
  };
  return is_torch_domain(node.signature().domain) ||
         (constant_sizes(declared) && std::ranges::any_of(node.inputs(), is_dynamic));
}

void take_declared_type(const Node& node, Value& output) {
  for (const Use& use : output.uses()) {
    if (use.user->is_exit() && output.type.kind == Type::Kind::unknown) {
      output.type = use.user->graph().output_slot(use.index).declared;
    }
  }
  Type& type = output.type;
  type.contents.reset();
  if (type.shape && has_sample_sizes(node, *type.shape)) type.shape = fresh_shape(type.shape->size());
}

/// A copy of the body of `function`, with the attributes and the input types of one call.
std::unique_ptr<Graph> instantiate(const Function& function, const Node& call) {
  ValueMap copies;
  std::unique_ptr<Graph> body = clone(*function.body, nullptr, copies);
  walk(*body, [&](Node& node) { bind_attributes(node, call, function); });
  for (std::size_t index = 0; index < body->inputs().size(); ++index) {
    Value& parameter = *body->inputs()[index];
    const Value* argument = call.input(index);
    parameter.type = argument ? argument->type : Type{};
    if (argument && argument->constant())
      parameter.replace_uses_with(body->add_initializer(parameter.name, *argument->constant()));
    while (!argument && !parameter.uses().empty()) {
      parameter.uses().back().user->set_input(parameter.uses().back().index, nullptr);
    }
  }
  return body;
}

}  // namespace

std::vector<Type> Walker::infer(Graph& graph, std::vector<Type> inputs) {
  const Facts::Scope scope(facts_);
  for (std::size_t index = 0; index < inputs.size(); ++index) commit(*graph.inputs()[index], std::move(inputs[index]));
  for (Node& node : graph) visit(node);
  if (scope.has_equalities()) {
    walk(graph, [&](const Node& node) {
      for (Value* output : node.outputs()) facts_.resolve(output->type);
    });
  }
  std::vector<Type> outputs;
  for (const Value* output : graph.outputs()) facts_.resolve(outputs.emplace_back(output ? output->type : Type{}));
  return outputs;
}

void Walker::visit(Node& node) {
  const bool is_standard = node.is_standard();
  const Function* function = is_standard ? nullptr : function_called_by(node);
  if (!is_standard && !function) return visit_unknown(node);
  std::vector<Type> results = function ? results_of_call(node, *function) : results_of(node);
  results.resize(node.outputs().size());
  for (std::size_t index = 0; index < results.size(); ++index) {
    // A function may hold an unknown operator, and then its call is one too.
    if (function && !refines() && results[index].kind == Type::Kind::unknown) {
      take_declared_type(node, node.output(index));
    } else {
      commit(node.output(index), std::move(results[index]));
    }
  }
}

void Walker::commit(Value& value, Type inferred) {
  value.type = refines() ? merged(facts_, std::move(inferred), value.type) : std::move(inferred);
}

void Walker::visit_unknown(Node& node) {
  for (const Subgraph& inner : node.subgraphs()) infer(*inner.graph);
  if ((options_.unknown_operator && options_.unknown_operator(node)) || refines()) return;
  for (Value* output : node.outputs()) take_declared_type(node, *output);
}

const Function* Walker::function_called_by(const Node& node) {
  if (!model_) return nullptr;
  const auto [entry, is_new] = functions_.try_emplace(&node.signature());
  if (is_new) entry->second = model_->function_called_by(node);
  return entry->second;
}

std::vector<Type> Walker::results_of_call(Node& call, const Function& function) {
  constexpr std::size_t max_depth = 100;
  call_budget_ -= static_cast<std::int64_t>(function.body->node_count());
  if (call_budget_ < 0 || calls_.size() > max_depth || std::ranges::count(calls_, &function) > 0) return {};
  const std::unique_ptr<Graph> body = instantiate(function, call);
  const std::size_t known = contradictions.size();
  // What the body declares may be true of another call.
  const InferOptions::Existing existing = std::exchange(options_.existing, InferOptions::Existing::distrust);
  walk(*body, [](const Node& node) {
    for (Value* output : node.outputs()) output->type = Type{};
  });
  calls_.push_back(&function);
  // The nodes of `body` do not outlive this call.
  auto outer_loops = std::exchange(loops, {});
  std::vector<Type> results = infer(*body);
  loops = std::move(outer_loops);
  calls_.pop_back();
  options_.existing = existing;
  for (Contradiction& inner : std::span(contradictions).subspan(known)) {
    inner = {&call, fmt::format("at a {} within it, {}", inner.node->signature().name, inner.message)};
  }
  return results;
}

}  // namespace inference

std::optional<std::string> infer_node(Node& node) {
  if (!node.is_standard()) return std::nullopt;
  inference::Walker walker(nullptr, {.existing = InferOptions::Existing::refine});
  std::vector<Type> results = walker.results_of(node);
  for (std::size_t index = 0; index < results.size(); ++index) node.output(index).type = std::move(results[index]);
  if (walker.contradictions.empty() || walker.contradictions.back().node != &node) return std::nullopt;
  return std::move(walker.contradictions.back().message);
}

std::vector<Contradiction> infer_model(Model& model, const InferOptions& options) {
  inference::Walker walker(&model, options);
  walker.infer(*model.graph);
  return std::move(walker.contradictions);
}

}  // namespace suture

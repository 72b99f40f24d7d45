// The local functions of a model.

#include "handles/functions.hpp"

#include <algorithm>

#include "handles/state.hpp"
#include "ir/bodies.hpp"
#include "support/fail.hpp"
#include "suture/graph/model.hpp"

namespace suture::graph {
namespace detail {

ir::Graph& outermost(ir::Graph& graph) { return graph.parent() != nullptr ? outermost(*graph.parent()) : graph; }

Function* function_around(ir::Model& model, ir::Graph& graph) {
  const ir::Graph* body = &outermost(graph);
  if (body == model.graph.get()) return nullptr;
  const auto found =
      std::ranges::find_if(model.functions, [&](const Function& each) { return each.body.get() == body; });
  return found != model.functions.end() ? &*found : nullptr;
}

std::vector<ir::Node*> calls_of(const ir::Model& model, const ir::Graph& body) {
  std::vector<ir::Node*> calls;
  if (&body == model.graph.get() || body.parent() != nullptr) return calls;
  for (const ir::Graph* graph : bodies_of(model)) {
    ir::walk(*graph, [&](ir::Node& node) {
      const Function* called = model.function_called_by(node);
      if (called != nullptr && called->body.get() == &body) calls.push_back(&node);
    });
  }
  return calls;
}

}  // namespace detail

using detail::State;

std::map<std::string, Graph> Model::functions() const {
  State& state = State::of(*this);
  std::map<std::string, Graph> bodies;
  for (const Function& function : state.model().functions) {
    const std::string& name = open_signature(function.domain, function.name).name;
    bodies.emplace(function.overload.empty() ? name : name + "." + function.overload, state.handle(*function.body));
  }
  return bodies;
}

Graph Model::add_function(std::string_view name) const {
  State& state = State::to_retype(*this);
  const Signature& signature = open_signature(name);
  if (signature.op_type.empty() || newest_opset(signature.domain) > 0)
    fail(Status::usage, "a function needs a name in a domain of its own, such as my::Block, not {:?}", name);
  if (functions().contains(signature.name)) fail(Status::usage, "the model has a function {} already", name);
  ir::Model& model = state.model();
  model.functions.push_back({.domain = signature.domain, .name = signature.op_type, .opsets = {{"", model.opset()}}});
  ir::Graph& body = *model.functions.back().body;
  state.types().touch(body.exit());
  return state.handle(body);
}

std::optional<Graph> Node::function() const {
  State& state = State::of(*this);
  const Function* called = state.model().function_called_by(state[*this]);
  return called != nullptr ? std::optional(state.handle(*called->body)) : std::nullopt;
}

}  // namespace suture::graph

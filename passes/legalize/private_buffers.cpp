// A runtime may keep a Loop's state in the tensors that it starts from and ends in, and may fuse away a result that the
// graph also returns. An Identity gives each of these a buffer of its own.

#include <map>

#include "pipeline/pass.hpp"

namespace suture {
namespace {

Value& copy_before(Node& position, Value& value, int opset) {
  Value& copy = position.graph().insert_before(position, *onnx_signature("Identity", opset), {&value}).output();
  copy.type = value.type;
  return copy;
}

void add_private_buffers(Graph& graph, int opset) {
  // Equal copies would be merged, so each is made from the one before it, before any Loop has overwritten that.
  std::map<const Value*, Value*> last_copies;
  for (Node& node : graph) {
    for (std::size_t index = 0; node.is("Loop") && index < node.inputs().size(); ++index) {
      Value* start = node.input(index);
      if (start == nullptr || start->constant() != nullptr) continue;
      Value*& last = last_copies[start];
      last =
          last == nullptr ? &copy_before(node, *start, opset) : &copy_before(*last->producer()->next(), *last, opset);
      node.set_input(index, last);
    }
  }
  for (std::size_t index = 0; index < graph.outputs().size(); ++index) {
    Value& result = *graph.outputs()[index];
    if (result.producer() != nullptr && (result.producer()->is("Loop") || result.uses().size() > 1))
      graph.set_output(index, copy_before(graph.exit(), result, opset));
  }
}

void run(Model& model, Context& /*context*/) {
  walk_graphs(*model.graph, [&](Graph& graph) { add_private_buffers(graph, model.opset()); });
}

const RegisterPass pass{{
    .name = "private_buffers",
    .guarantee = "nothing else reads what a Loop starts from or a graph returns, and no graph returns a Loop's result",
    .run = run,
}};

}  // namespace
}  // namespace suture

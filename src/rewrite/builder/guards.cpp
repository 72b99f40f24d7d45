#include "rewrite/builder/guards.hpp"

#include <algorithm>

#include "rewrite/builder/builder.hpp"
#include "rewrite/builder/shaping.hpp"

namespace suture {
namespace {

/// Reads a guard's result until `attach_guards` replaces it.
constexpr std::string_view marker = "prim::Guard";

Val take_guards(Graph& graph);

/// A branch passes its guards on as one more result, which stays even if the others are unused.
Val take_guards_of_if(Node& node) {
  Vals passed;
  for (const Subgraph& side : node.subgraphs()) passed.push_back(take_guards(*side.graph));
  if (std::ranges::all_of(passed, &Val::is_number)) return true;
  for (std::size_t index = 0; const Subgraph& side : node.subgraphs()) {
    const Builder::Inside inside(*side.graph);
    side.graph->add_output(op("Identity", {passed[index++].as_tensor()}).value());
  }
  Value& result = node.add_output();
  result.type = Type::tensor(DType::boolean, Shape{});
  return Val::of(&result);
}

/// Removes the markers. Returns a tensor that is true and depends on all guards, or the literal true if there are none.
Val take_guards(Graph& graph) {
  const Builder::Inside inside(graph);
  Val passed = true;
  for (Node& node : graph) {
    if (node.is(marker)) {
      passed = passed && Val::of(node.input(0));
      graph.erase(node);
    } else if (node.is("If")) {
      passed = passed && take_guards_of_if(node);
    } else {
      for (const Subgraph& inner : node.subgraphs()) attach_guards(*inner.graph);
    }
  }
  return passed;
}

}  // namespace

void stop_unless(Val condition, const std::string& message) {
  if (condition.is_constant()) {
    if (!condition.boolean()) decline(message);
    return;
  }
  const Val index = reshape((!condition).to(DType::int64), {});
  const Val checked = op("Gather", {Tensor::from_ints(DType::boolean, {1}, {1}), index});
  checked.producer()->name = message;
  const Val passed = checked && reshape(condition, {});
  Builder::current().insert(open_signature(marker), {&passed.value()}, 0);
}

bool is_assumed(std::string_view name) {
  const auto* stated = Builder::current().context().assumptions;
  return stated != nullptr && stated->contains(name);
}

std::optional<std::int64_t> example_size(Dim size) {
  const auto& lookup = Builder::current().context().example_size;
  return lookup ? lookup(size) : std::nullopt;
}

void attach_guards(Graph& graph) {
  const Val passed = take_guards(graph);
  if (passed.is_number()) return;
  const Builder::Inside inside(graph);
  for (std::size_t index = 0; index < graph.outputs().size(); ++index) {
    const Type& type = graph.outputs()[index]->type;
    const Val output = Val::of(graph.outputs()[index]);
    if (!type.is_tensor() || type.dtype == DType::undefined || type.dtype == DType::string) continue;
    // A factor or divisor of 1 keeps every bit and the symbolic shape. A divisor of 0 leaves no finite number.
    const Val one = passed.to(type.dtype);
    const Val guarded = type.dtype == DType::boolean ? output && one
                        : is_floating(type.dtype)    ? output / one
                                                     : output * one;
    return graph.set_output(index, guarded.value());
  }
  // No output can carry the guards, so they are reported as an operator that cannot be lowered.
  Builder::current().insert(open_signature("prim::RaiseException"), {&passed.value()}, 0);
}

}  // namespace suture

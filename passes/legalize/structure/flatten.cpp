// Removes the subgraphs, sequences and data-dependent sizes that the target lacks. What cannot be removed stays, and is
// refused later with the reason.

#include <algorithm>

#include "ir/dead_code.hpp"
#include "passes/legalize/structure/control_flow.hpp"
#include "passes/legalize/structure/nodes.hpp"
#include "passes/legalize/structure/selections.hpp"
#include "pipeline/pass.hpp"

namespace suture::structure {
namespace {

void flatten_graph(Model& model, Context& context) {
  Graph& graph = *model.graph;
  const Target& target = context.target;
  const auto holds_sequence = [](const Value* value) { return value->type.kind == Type::Kind::sequence; };
  const bool has_sequences = target.has_operator("SequenceConstruct") && target.has_operator("SequenceInsert");
  const auto inline_lacking = [&](const Call& call) {
    const bool stays = target.has_operator(call.signature->name) &&
                       (has_sequences || std::ranges::none_of(call.node->outputs(), holds_sequence));
    return stays ? Results::no_match() : inline_control_flow(call);
  };
  replace_each(graph, {.root = "*", .apply = inline_lacking, .name = "inlined_control_flow"}, context);
  if (!has_sequences)
    replace_each(graph, {.root = "*", .apply = unpack_sequence, .name = "unpacked_sequence"}, context);
  remove_dead_code(graph);
  if (target.fixed_sizes || !target.has_operator("NonZero")) remove_selections(graph, context);
  remove_dead_code(graph);
}

const RegisterPass pass{{
    .name = "flatten",
    .guarantee = "no subgraph, sequence or NonZero that the target lacks is left, if it can be removed",
    .run = flatten_graph,
}};

}  // namespace
}  // namespace suture::structure

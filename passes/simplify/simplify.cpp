// Runs the steps and the rules in rounds, until a round finds nothing. Each is linear in the size of the graph.
#include <algorithm>

#include "analysis/aliasing/aliases.hpp"
#include "analysis/shapes/infer.hpp"
#include "ir/dead_code.hpp"
#include "passes/fuse/fuse.hpp"
#include "passes/legalize/legalize.hpp"
#include "passes/simplify/steps.hpp"
#include "pipeline/pass.hpp"
#include "rewrite/built_in.hpp"
#include "rewrite/drivers/greedy.hpp"

namespace suture {
namespace {

using namespace simplification;
using Names = std::set<std::string, std::less<>>;

/// Real models need three or four.
constexpr int max_rounds = 12;
/// Weights above this are compared once, at the start, since that reads them.
constexpr std::uint64_t small_weight_bytes = 1 << 12;

/// How many bytes folding may add: 64 KiB, and a hundredth of the weights.
std::int64_t growth_budget(Graph& graph) {
  std::uint64_t bytes = 0;
  walk_graphs(graph, [&](const Graph& each) {
    for (const Value* weight : each.initializers()) bytes += weight->initializer()->byte_count();
  });
  return static_cast<std::int64_t>((1U << 16U) + bytes / 100);
}

class Simplifier {
 public:
  Simplifier(Model& model, Context& context)
      : model_(model), graph_(*model.graph), context_(context), skip_(context.settings.skip), report_(context.report) {}

  void run() {
    sweep();
    if (!skip_.contains("keep_attention") && !fuses_attention(model_, context_)) kept_ = fusable_attention(graph_);
    step("constants", [&] { return gather_constants(graph_, kept_); });
    step("duplicate_weights", [&] { return merge_weights(graph_, UINT64_MAX); });
    budget_.growth = growth_budget(graph_);
    for (int count = 0; count < max_rounds && round(); ++count) {
      infer_model(model_, {.existing = InferOptions::Existing::refine});
    }
  }

  /// All that can be done without knowing the attributes of the nodes.
  void merge_and_sweep() {
    step("duplicate_nodes", [&] { return merge_duplicates(graph_, kept_); });
    sweep();
  }

 private:
  bool round() {
    const std::size_t before = changes_;
    step("known_branches", [&] { return resolve_branches(graph_); });
    step("constants", [&] { return gather_constants(graph_, kept_); });
    step("duplicate_weights", [&] { return merge_weights(graph_, small_weight_bytes); });
    merge_and_sweep();
    step("constant_folding", [&] { return fold_constants(graph_, budget_, kept_); });
    sweep();
    if (const auto opset = model_.opsets.find(""); opset != model_.opsets.end()) {
      step("reshapes", [&] { return fix_reshape_targets(graph_, kept_); });
      apply_rules(opset->second);
      step("shared_sizes", [&] { return share_sizes(graph_, opset->second, kept_); });
      sweep();
    }
    return changes_ > before;
  }

  void apply_rules(int opset) {
    GreedyOptions options{.context = context_.for_rules(), .skip = skip_, .pinned = kept_};
    options.context.target_opset = opset;
    const std::size_t rewrites = rewrite_greedily(graph_, built_in_rules(Phase::simplify), options, report_);
    if (rewrites > 0 && opset >= oldest_target_opset) legalize(model_, opset, context_);
    changes_ += rewrites;
  }

  void sweep() {
    if (const std::size_t removed = remove_dead_code(graph_)) report_.changes["dead_nodes"] += removed;
  }

  void step(const std::string& name, const std::function<std::size_t()>& work) {
    const std::size_t count = skip_.contains(name) ? 0 : work();
    if (count > 0) report_.changes[name] += count;
    changes_ += count;
  }

  Model& model_;
  Graph& graph_;
  Context& context_;
  const Names& skip_;
  Report& report_;
  std::size_t changes_ = 0;
  Budget budget_;
  NodeSet kept_;
};

bool refers_to_attributes(const Graph& body) {
  bool refers = false;
  walk(body, [&](const Node& node) {
    for (const Attribute& attribute : node.attributes)
      refers |= std::holds_alternative<AttributeReference>(attribute.value);
  });
  return refers;
}

/// A function has no initializers.
void make_constant_nodes(Graph& body, int opset) {
  for (Value* weight : body.initializers()) {
    Node& node = body.insert_before(*body.begin(), *onnx_signature("Constant", opset), {});
    node.set_attribute("value", *weight->initializer());
    node.output().name = weight->name;
    node.output().type = weight->type;
    weight->replace_uses_with(node.output());
  }
  body.remove_unused_initializers();
}

/// As a model of its own, about whose inputs nothing is known, since every call may differ.
void simplify_function(Function& function, Context& context) {
  if (!function.opsets.contains("") || !nodes_touched_by_writes(*function.body).empty()) return;
  Model model{.graph = std::move(function.body), .opsets = function.opsets};
  for (Value* input : model.graph->inputs()) input->type = {};
  walk(*model.graph, [](const Node& node) {
    for (Value* output : node.outputs()) output->type = {};
  });
  Simplifier simplifier(model, context);
  if (refers_to_attributes(*model.graph)) {
    simplifier.merge_and_sweep();
  } else {
    infer_model(model);
    simplifier.run();
    make_constant_nodes(*model.graph, model.opsets.at(""));
  }
  function.body = std::move(model.graph);
}

void simplify(Model& model, Context& context) {
  if (!nodes_touched_by_writes(*model.graph).empty()) {
    return context.report.note("The model was not simplified, because some of its placeholders write in place.");
  }
  for (Function& function : model.functions) simplify_function(function, context);
  Simplifier(model, context).run();
}

const RegisterPass pass{{
    .name = "simplify",
    .guarantee = "the model computes the same results with fewer nodes, in the same opset",
    .run = simplify,
    .is_optional = true,
}};

}  // namespace
}  // namespace suture

// Fusing takes two steps, so that no spelling needs to know a target: the first builds the standard operators of opset
// 23 whatever the model's opset is, and the second turns those into what the target runs best.
#include "pipeline/pass.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

#include "passes/fuse/fuse.hpp"
#include "passes/fuse/rules.hpp"
#include "passes/legalize/legalize.hpp"
#include "rewrite/built_in.hpp"
#include "rewrite/drivers/greedy.hpp"

namespace suture {
namespace {

using namespace fusion;

bool has_onnxruntime_operators(const Target& target) {
  static constexpr std::array needed{
      "MultiHeadAttention", "RotaryEmbedding", "SkipLayerNormalization", "SkipSimplifiedLayerNormalization", "Gelu",
      "BiasGelu",           "FastGelu"};
  return std::ranges::all_of(needed,
                             [&](const std::string& op) { return target.has_operator("com.microsoft::" + op); });
}

bool has_standard(std::string_view op, const Model& model, const Target& target) {
  return onnx_signature(op, model.opset()) != nullptr && target.has_operator(op);
}

/// `simplify` applies these rules only where the model's opset has the operator that they build.
std::vector<Rule> normalization_and_gelu_rules() {
  std::vector<Rule> rules;
  for (const auto& rule : built_in_rules(Phase::simplify).all()) {
    if (rule->name == "gelu" || rule->name == "layer_norm" || rule->name == "rms_norm") rules.push_back(*rule);
  }
  return rules;
}

class Fuser {
 public:
  Fuser(Model& model, Context& context) : model_(model), context_(context), target_(context.target) {}

  void run() {
    const bool for_onnxruntime = has_onnxruntime_operators(target_);
    add(attention_rules());
    if (for_onnxruntime || has_standard("RotaryEmbedding", model_, target_)) add(rotary_rules());
    if (for_onnxruntime) add(normalization_and_gelu_rules());
    apply(rule_opset);

    if (for_onnxruntime) {
      if (target_.has_operator("com.microsoft::GroupQueryAttention") && target_.has_operator("If"))
        add(group_query_rules());
      add(multi_head_rules());
      add(onnxruntime_layer_rules());
    }
    add(layout_rules());
    apply(model_.opset());

    explain();
    if (rewrites_ == 0) return;
    legalize(model_, model_.opset(), context_);
    // Each layer has built its own copy of the mask, and Transposes that undo each other.
    if (context_.has_run("simplify")) find_pass("simplify").run(model_, context_);
  }

 private:
  struct Miss {
    std::string rule;
    const Node* node;
    std::string reason;
  };

  void add(std::vector<Rule> rules) {
    for (Rule& rule : rules) {
      if (context_.settings.explain) rule.apply = recording_misses(rule);
      rules_.add(std::move(rule));
    }
  }

  std::function<Results(const Call&)> recording_misses(const Rule& rule) {
    return [this, name = rule.label(), apply = rule.apply](const Call& call) {
      try {
        return apply(call);
      } catch (const Declined& declined) {
        misses_.push_back({name, call.node, declined.reason});
        throw;
      }
    };
  }

  /// Applies the rules that have been added since the last call.
  void apply(int opset) {
    GreedyOptions options{.context = context_.for_rules(), .skip = context_.settings.skip};
    options.context.target_opset = opset;
    rewrites_ += rewrite_greedily(*model_.graph, std::exchange(rules_, {}), options, context_.report);
  }

  /// One note for each rule and reason.
  void explain() const {
    std::map<std::pair<std::string, std::string>, std::vector<const Node*>> groups;
    for (const auto& [rule, node, reason] : misses_) {
      if (node->is_erased()) continue;
      std::vector<const Node*>& nodes = groups[{rule, reason}];
      if (std::ranges::count(nodes, node) == 0) nodes.push_back(node);
    }
    for (const auto& [cause, nodes] : groups) {
      const std::string others = nodes.size() > 1 ? fmt::format(" and {} more", nodes.size() - 1) : "";
      context_.report.note(
          fmt::format("{} did not fuse at {}{}: {}.", cause.first, place_of(*nodes.front()), others, cause.second));
    }
  }

  Model& model_;
  Context& context_;
  const Target& target_;
  RuleSet rules_;
  std::size_t rewrites_ = 0;
  std::vector<Miss> misses_;
};

void fuse(Model& model, Context& context) {
  if (fuses_attention(model, context)) return Fuser(model, context).run();
  context.report.note(
      "Attention and rotary embedding are fused only for --target onnxruntime, or from opset 23 for a target that has "
      "the operator Attention.");
}

const RegisterPass pass{{
    .name = "fuse",
    .guarantee = "attention, rotary embedding and normalization are the single operators that the target has",
    .run = fuse,
    .applies = [](const Model& model,
                  const Context& context) { return context.settings.explain || fuses_attention(model, context); },
    .is_optional = true,
}};

}  // namespace

bool fuses_attention(const Model& model, const Context& context) {
  if (context.settings.skipped_passes.contains("fuse")) return false;
  if (!model.opsets.contains("") || model.opset() < oldest_target_opset) return false;
  return has_onnxruntime_operators(context.target) || has_standard("Attention", model, context.target);
}

}  // namespace suture

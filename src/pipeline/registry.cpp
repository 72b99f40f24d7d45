// The passes by their names, and the other names that `--skip` takes.

#include "pipeline/registry.hpp"

#include <algorithm>
#include <map>
#include <ranges>

#include "pipeline/pass.hpp"
#include "rewrite/built_in.hpp"
#include "support/fail.hpp"
#include "support/spelling.hpp"

namespace suture {
namespace {

std::map<std::string_view, Pass>& registered_passes() {
  static std::map<std::string_view, Pass> passes;
  return passes;
}

// tests/pipeline/test_runner.py checks that these lack no step of the guide and no fault of faults.hpp.
constexpr std::string_view simplify_steps =
    "constants constant_folding duplicate_weights duplicate_nodes shared_sizes known_branches reshapes keep_attention";
constexpr std::string_view fuse_steps =
    "attention attention_cache rotary_embedding standard_attention rows_before_heads multi_head_attention mask_in_keys "
    "group_query_attention skip_layer_norm skip_rms_norm bias_gelu rotary_by_position written_out_rms_norm";
constexpr std::string_view faults =
    "unsorted_nodes value_assigned_twice duplicate_node_name unnamed_graph attribute_type dead_unknown_node "
    "initializer_as_input initializer_not_listed dangling_input cycle ir_version missing_opset duplicate_opset "
    "unknown_opset opset_mismatch removed_operator malformed_node batch_norm_spatial prelu_slope negative_dimension "
    "input_type output_type unknown_rank stale_value_info mixed_dtypes operand_dtype shape_mismatch invalid_argument "
    "dead_branch missing_kernel baked_batch index_put_accumulate placeholder target_opset target_operator target_dtype "
    "target_rank target_argument target_sizes target_miscomputes data_path data_renamed data_link data_outside "
    "data_missing data_short";

}  // namespace

RegisterPass::RegisterPass(const Pass& pass) { registered_passes().emplace(pass.name, pass); }

const Pass& find_pass(std::string_view name) { return registered_passes().at(name); }

void require_skippable(const std::string& name, const RuleSet& user_rules) {
  std::vector<std::string> known;
  for (const RuleSet* rules : {&user_rules, &built_in_rules(Phase::simplify)}) {
    for (const auto& rule : rules->all()) known.push_back(rule->label());
  }
  for (const std::string_view pass : registered_passes() | std::views::keys) known.emplace_back(pass);
  for (const std::string_view names : {simplify_steps, fuse_steps, faults}) {
    for (const auto each : std::views::split(names, ' ')) known.emplace_back(each.begin(), each.end());
  }
  if (std::ranges::count(known, name) == 0)
    fail(Status::usage, "--skip {}: no pass, step, repair or rule has that name{}", name, suggestion(name, known));
}

}  // namespace suture

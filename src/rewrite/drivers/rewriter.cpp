#include "rewrite/drivers/rewriter.hpp"

#include <fmt/ranges.h>

#include "rewrite/builder/onnx_call.hpp"
#include "rewrite/builder/torch_call.hpp"
#include "rewrite/drivers/greedy.hpp"
#include "support/spelling.hpp"

namespace suture {

Rewriter::Rewriter(const RuleSet& rules, const RewriteOptions& options, Report& report,
                   std::function<std::string(const Node&)> place_of)
    : rules_(&rules), options_(&options), report_(&report), explainer_(std::move(place_of)) {
  if (!options.explain) return;
  for (const auto& rule : rules.all()) with_probes_.add(probe_for(rule));
  with_probes_.add(rules);
}

Rule Rewriter::probe_for(const std::shared_ptr<const Rule>& rule) {
  Rule probe = *rule;
  probe.root = split_overload(rule->root).first;
  probe.clues.clear();
  probe.apply = [this, rule, &nearest = nearest_[key_of(*rule)]](const Call& call) {
    const auto consider = [&](Miss::Hurdle hurdle, const std::string& reason) {
      explainer_.consider(hurdle, 0, call.node, [&] { return reason; });
    };
    explainer_.turn_to(&nearest);
    try {
      if (!rule->is_for(*call.signature)) {
        consider(Miss::Hurdle::pattern, fmt::format("it is {}, not {}", call.signature->full_name(), rule->root));
      } else if (rule->apply(call).values.empty()) {
        consider(Miss::Hurdle::pattern, "the rule passes it over");
      } else {
        consider(Miss::Hurdle::other_rule, "it matches, but an earlier rule rewrote this node first");
      }
    } catch (const Declined& declined) {
      consider(Miss::Hurdle::replacement, "the rule declines: " + declined.reason);
    }
    explainer_.turn_to(nullptr);
    return Results::no_match();
  };
  return probe;
}

std::size_t Rewriter::run(Graph& graph, BuildContext context, Novelty novelty) {
  GreedyOptions greedy{.context = std::move(context), .skip = options_->skip};
  const std::set<Key> uncounted = novelty == Novelty::repeated ? fired_ : std::set<Key>{};
  std::map<std::string, std::size_t> repeats;
  const auto record_match = [&](const Rule& rule, const Node& root) {
    if (uncounted.contains(*fired_.insert(key_of(rule)).first)) {
      ++repeats[rule.label()];
    } else if (options_->dry_run) {
      matches_.push_back({rule.label(), explainer_.place_of(root)});
    }
  };
  greedy.on_rewrite = [&](const Rule& rule, const Node& root) {
    record_match(rule, root);
    for (const Rule* expansion : Builder::current().applied) {
      if (expansion == &rule || expansion->root == "*") continue;
      record_match(*expansion, root);
      ++report_->changes[expansion->label()];
    }
  };
  if (options_->explain) {
    walk(graph, [&](const Node& node) { operators_.insert(node.signature().name); });
    greedy.context.explainer = &explainer_;
    greedy.on_refusal = [&](const Rule& rule, const Node& root, std::string_view reason) {
      Miss& nearest = nearest_.at(key_of(rule));
      if (nearest.hurdle != Miss::Hurdle::driver)
        nearest = {Miss::Hurdle::driver, 0, explainer_.place_of(root), std::string(reason)};
    };
  }
  const std::size_t rewrites = rewrite_greedily(graph, options_->explain ? with_probes_ : *rules_, greedy, *report_);
  for (const auto& [label, count] : repeats) report_->changes[label] -= count;
  return rewrites;
}

std::string Rewriter::why_untried(const Key& key) const {
  std::vector<std::string> roots;
  for (const auto& rule : rules_->all()) {
    if (key_of(*rule) != key) continue;
    const std::string& root = roots.emplace_back(split_overload(rule->root).first);
    if (operators_.contains(root))
      return fmt::format("each {} has complex arguments, or touches a tensor that is written in place", root);
  }
  // The names of known operators have been checked.
  const bool is_known = standard_operator(roots.front()) != nullptr || !torch_overloads(roots.front()).empty();
  std::string hint = is_known ? "" : suggestion(roots.front(), {operators_.begin(), operators_.end()});
  for (const std::string& present : operators_) {
    const auto bare = [](const std::string& name) { return name.substr(name.rfind(':') + 1); };
    if (bare(present) == bare(roots.front())) hint = fmt::format("; did you mean `{}`?", present);
  }
  return fmt::format("the model has no {}{}", fmt::join(roots, " or "), hint);
}

void Rewriter::finish(RewriteReport& report) {
  report.matches = std::move(matches_);
  std::set<Key> reported = fired_;
  for (const auto& rule : rules_->all()) {
    const Key key = key_of(*rule);
    if (options_->skip.contains(rule->label()) || !reported.insert(key).second) continue;
    if (options_->explain) {
      const Miss& miss = nearest_.at(key);
      report.misses.push_back(
          {rule->label(), rule->place, miss.place, miss.hurdle == Miss::Hurdle::none ? why_untried(key) : miss.reason});
    } else {
      report.note(fmt::format("The rule {} at {} changed nothing; --explain tells why.", rule->label(), rule->place));
    }
  }
  if (rules_->all().empty()) report.note("There is no rule to apply.");
}

}  // namespace suture

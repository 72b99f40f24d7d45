#pragma once

#include <map>
#include <set>

#include "rewrite/builder/builder.hpp"
#include "rewrite/builder/explainer.hpp"
#include "suture/rewrite.hpp"

namespace suture {

/// Applies the user's rules to one graph after another, and records where each rule fired, or why it did not.
class Rewriter {
 public:
  Rewriter(const RuleSet& rules, const RewriteOptions& options, Report& report,
           std::function<std::string(const Node&)> place_of);
  Rewriter(const Rewriter&) = delete;
  Rewriter& operator=(const Rewriter&) = delete;

  /// A graph is `repeated` if its code is also inlined in one that was rewritten before.
  enum class Novelty : std::uint8_t { fresh, repeated };
  /// Returns the number of rewrites. In a repeated graph, only the rules that have not fired yet are counted.
  std::size_t run(Graph& graph, BuildContext context, Novelty novelty = Novelty::fresh);

  /// Adds the matches, the misses, and a note on each rule that did not fire.
  void finish(RewriteReport& report);

 private:
  /// A rule's place and name, which the alternatives of its root share.
  using Key = std::pair<std::string, std::string>;
  static Key key_of(const Rule& rule) { return {rule.place, rule.place.empty() ? rule.label() : rule.name}; }

  Rule probe_for(const std::shared_ptr<const Rule>& rule);
  std::string why_untried(const Key& key) const;

  const RuleSet* rules_;
  const RewriteOptions* options_;
  Report* report_;
  /// For --explain, the rules are preceded by probes: copies that record how far they get and never rewrite.
  RuleSet with_probes_;
  Explainer explainer_;
  std::map<Key, Miss> nearest_;
  std::set<std::string> operators_;
  std::set<Key> fired_;
  std::vector<RuleMatch> matches_;
};

}  // namespace suture

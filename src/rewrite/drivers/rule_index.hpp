#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <map>
#include <set>

#include "rewrite/rule.hpp"

namespace suture {

/// Finds the few rules that are worth trying at a node, however many are loaded.
class RuleIndex {
 public:
  using Rules = std::vector<const Rule*>;

  RuleIndex(const RuleSet& rules, const std::set<std::string, std::less<>>& skip) : rules_(&rules), skip_(&skip) {}

  bool has_rules_for(const Node& node) { return !rooted_at(node.signature()).all.empty(); }
  /// In the order in which they are to be tried. Valid as long as the index.
  const Rules& candidates(const Node& node);

 private:
  struct Rooted {
    Rules all;
    /// Graphs repeat themselves, so few different sets of clues occur.
    std::map<std::vector<Clue>, Rules> by_clues;
  };
  Rooted& rooted_at(const Signature& signature);

  const RuleSet* rules_;
  const std::set<std::string, std::less<>>* skip_;
  boost::unordered_flat_map<const Signature*, std::unique_ptr<Rooted>> by_signature_;
};

}  // namespace suture

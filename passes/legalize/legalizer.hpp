#pragma once

#include <map>
#include <string>
#include <unordered_set>
#include <vector>

#include "passes/legalize/versions.hpp"
#include "pipeline/context.hpp"

namespace suture {

/// Converts the nodes of a model to one opset, and rewrites those that are illegal for a target.
class Legalizer {
 public:
  Legalizer(int opset, const Target& target, Context& context);

  /// Does what it can, and returns whether it rebuilt any node. Types must be inferred.
  bool run(Model& model);

  /// The nodes that stay illegal, each with the reason. Some may have been erased since.
  const std::map<const Node*, std::string>& blocked() const { return blocked_; }

 private:
  void inline_changing_functions(Model& model);
  /// Converts the nodes after `start`, or from the first if that is null, up to `end`.
  void convert_between(Node* start, Node& end);
  /// Returns whether the node was changed in place, and must be looked at again.
  bool convert(Node& node);
  bool is_legal(const Node& node) const;
  const Defect* avoided(const Node& node) const;
  std::string_view fault_of(const Node& node, const Signature& original) const;

  bool suit_default_target(Node& node, const Signature& original);
  bool suit_named_target(Node& node);
  bool ran_as(Node& node, const Signature& original) const;
  bool cast_to_suit(Node& node, bool is_last_resort);
  std::string narrowing_advice(const Node& node) const;

  const RuleSet& equivalences();
  /// Replaces the node by the first equivalent that can be made legal. `reason` may say why there is none.
  bool apply_rules(Node& node, const Defect* defect, std::string& reason);
  bool try_rule(const Rule& rule, Node& node, std::string& reason);

  int opset_;
  int source_opset_ = 0;
  const Target* target_;
  Context* context_;
  /// The target's own rules, and then the shared ones.
  RuleSet own_and_shared_;
  VersionConverter versions_;
  std::map<const Node*, std::string> blocked_;
  /// The nodes of the equivalents that were taken, which are legal already.
  std::unordered_set<const Node*> settled_;
  /// Describes each node for which an equivalent is being tried, the outermost first.
  std::vector<std::string> under_trial_;
  /// What is wrong with the outermost.
  const FaultKind* outermost_code_ = nullptr;
  /// Descriptions of nodes for which no equivalent was found, each with the reason.
  std::map<std::string, std::string> hopeless_;
  /// How many more trials may fail within the outermost one.
  std::int64_t fuel_ = 0;
  std::vector<std::string> notes_;
  bool has_rebuilt_ = false;
};

/// Whether a rule made the node, as opposed to its coming in the file.
bool is_built_by_rule(const Node& node);
/// What the nodes that replace this one are named after. For `a/Add`, which a rule has built, that is `a`.
std::string stem_of_name(const Node& node);

}  // namespace suture

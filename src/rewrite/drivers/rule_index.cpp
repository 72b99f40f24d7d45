#include "rewrite/drivers/rule_index.hpp"

#include <algorithm>
#include <cmath>

namespace suture {
namespace {

/// With this few rules, trying them all is faster than filtering them.
constexpr std::size_t few_rules = 8;
constexpr int max_depth = 3;
constexpr std::size_t max_visited = 64;

/// Collects the operators and numbers upstream of `node`. Returns false if there are too many, or if a pattern could
/// match something that is not collected.
bool collect_clues(const Node& node, int depth, std::size_t& visited, std::vector<Clue>& clues) {
  for (const Value* input : node.inputs()) {
    if (++visited > max_visited) return false;
    if (input == nullptr) continue;
    if (const Tensor* tensor = input->constant(); tensor && tensor->shape().empty() && tensor->has_numbers()) {
      if (const double number = tensor->reals().front(); !std::isnan(number)) clues.push_back({depth, "", number});
    } else if (input->type.shape == Shape{}) {
      clues.push_back({.depth = depth});  // It may be a number that follows from sizes.
    }
    const Node* producer = input->producer();
    if (producer == nullptr) continue;
    // Patterns see through PyTorch's lists and constants.
    if (is_torch_domain(producer->signature().domain)) return false;
    clues.push_back({depth, producer->signature().name});
    if (depth < max_depth && !collect_clues(*producer, depth + 1, visited, clues)) return false;
  }
  return true;
}

/// The tolerance is wider than any dtype's rounding, so no match is lost. The matcher compares exactly.
bool may_be(const Clue& found, const Clue& wanted) {
  if (found.depth != wanted.depth || found.op != wanted.op) return false;
  return !found.number || std::abs(*found.number - *wanted.number) <= (0.02 * std::abs(*wanted.number)) + 1e-6;
}

bool may_match(const Rule& rule, const std::vector<Clue>& found) {
  return std::ranges::all_of(rule.clues, [&](const Clue& wanted) {
    return wanted.depth > max_depth || std::ranges::any_of(found, [&](const Clue& one) { return may_be(one, wanted); });
  });
}

}  // namespace

RuleIndex::Rooted& RuleIndex::rooted_at(const Signature& signature) {
  std::unique_ptr<Rooted>& rooted = by_signature_[&signature];
  if (rooted) return *rooted;
  rooted = std::make_unique<Rooted>();
  for (const Rules* rules : {&rules_->rooted_at(signature.name), &rules_->rooted_at("*")}) {
    std::ranges::copy_if(*rules, std::back_inserter(rooted->all),
                         [&](const Rule* rule) { return !skip_->contains(rule->label()); });
  }
  return *rooted;
}

const RuleIndex::Rules& RuleIndex::candidates(const Node& node) {
  Rooted& rooted = rooted_at(node.signature());
  std::vector<Clue> found;
  std::size_t visited = 0;
  if (rooted.all.size() <= few_rules || !collect_clues(node, 1, visited, found)) return rooted.all;
  const auto [entry, is_new] = rooted.by_clues.try_emplace(found);
  if (is_new) {
    std::ranges::copy_if(rooted.all, std::back_inserter(entry->second),
                         [&](const Rule* rule) { return may_match(*rule, found); });
  }
  return entry->second;
}

}  // namespace suture

#include "passes/targets/defects.hpp"

#include <algorithm>

#include "rewrite/builder/builder.hpp"
#include "rewrite/language/text_rule.hpp"

namespace suture {
namespace {

using language::Clause;
using language::RuleSyntax;

/// The part that says whether the node has the defect: the clauses from `require` on belong to the replacement.
RuleSyntax detection_of(RuleSyntax pattern) {
  const auto is_requirement = [](const Clause& clause) { return !clause.reason.empty(); };
  pattern.clauses.erase(std::ranges::find_if(pattern.clauses, is_requirement), pattern.clauses.end());
  pattern.replacement.clear();
  pattern.replace = [](const language::Match&) { return Vals{Val(true)}; };
  return pattern;
}

bool matches(const Rule& detection, const Node& node) {
  // A guard may build nodes. They are removed again, so the graph ends as it was.
  Node& position = const_cast<Node&>(node);  // NOLINT(*-const-cast)
  Builder builder(position, {});
  const Builder::Mark mark = builder.mark();
  std::string unread;
  const bool has_matched = builder.try_rule(detection, Call::of(position), unread).has_value();
  builder.roll_back(mark);
  return has_matched;
}

}  // namespace

void add_defects(Target& target, Defect::Kind kind, const std::string& reason, RuleSyntax pattern,
                 const SourceText& source) {
  if (pattern.roots.size() > 1) source.fail_at(pattern.roots[1].offset, "the pattern of a target has one root");
  pattern.is_shared = true;
  const std::vector<Rule> detections = language::compile(detection_of(pattern), source);
  const std::vector<Rule> replacements =
      pattern.replacement.empty() ? std::vector<Rule>() : language::compile(std::move(pattern), source);
  for (std::size_t index = 0; index < detections.size(); ++index) {
    target.defects[detections[index].root].push_back({
        .kind = kind,
        .reason = reason,
        .matches = [detection = detections[index]](const Node& node) { return matches(detection, node); },
        .replacement = replacements.empty() ? nullptr : std::make_shared<const Rule>(replacements[index]),
    });
  }
}

}  // namespace suture

#pragma once

#include "suture/options.hpp"
#include "suture/report.hpp"

namespace suture {

struct RewriteOptions : WriteOptions {
  /// Find what the rules would change, and write nothing.
  bool dry_run = false;
  /// The opset to convert an ONNX file to before the rules are applied; 0 keeps its own.
  int opset = 0;
  /// Simplify an ONNX result, which computes the constants that the rules have built.
  bool simplify = false;
};

/// Where a rule applied.
struct RuleMatch {
  std::string rule;
  /// The root of the match, in the model.
  std::string place;
};

/// The closest that a rule came to matching, if it changed nothing.
struct RuleMiss {
  std::string rule;
  /// The rule's `file:line`.
  std::string source;
  /// In the model. Empty if there is no node that the pattern could start at.
  std::string place;
  std::string reason;
};

struct RewriteReport : Report {
  /// Filled by `dry_run`, in the order of the rewrites.
  std::vector<RuleMatch> matches;
  /// Filled by `explain`, in the order of the rules.
  std::vector<RuleMiss> misses;
};

/// Applies the rule files until no rule matches. An ONNX file gives an ONNX file, in which custom operators pass
/// through; a TorchScript file gives a TorchScript file.
RewriteReport rewrite(const std::string& source, const std::string& destination, const RewriteOptions& options);

}  // namespace suture

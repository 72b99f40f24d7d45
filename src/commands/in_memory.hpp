#pragma once

#include "ir/model.hpp"
#include "rewrite/rule.hpp"
#include "suture/export.hpp"
#include "suture/fix.hpp"
#include "suture/infer.hpp"
#include "suture/simplify.hpp"

// What each command does between reading and writing. `rules` stand for the rule files of the options, and nothing is
// verified. A stage that throws leaves the model half done.
namespace suture {

class FaultLog;

Model convert(const std::string& source, const RuleSet& rules, const ExportOptions& options, Report& report);

/// `name` is what messages call the model.
void fix(Model& model, std::string_view name, const RuleSet& rules, const FixOptions& options, FaultLog& log);

/// Mends as it goes, to find the faults behind others, so the model is of no use afterwards.
void check(Model& model, FaultLog& log);

void infer(Model& model, const RuleSet& rules, const ShapeOptions& options, Report& report);

/// Counts the nodes before and after, and leaves the bytes to the caller.
void simplify(Model& model, const RuleSet& rules, const WriteOptions& options, SimplifyReport& report);

}  // namespace suture

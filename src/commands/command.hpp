#pragma once

#include "pipeline/runner.hpp"
#include "suture/export.hpp"
#include "suture/fix.hpp"
#include "suture/infer.hpp"

namespace suture {

/// A list of passes, with the settings that they run under. The same command serves files and models in memory.
struct Command {
  Command(const WriteOptions& options, Settings::Goal goal, const RuleSet& rules);

  /// Reads `source`, and writes `destination` if there is one. Returns the resulting model.
  Model run_on_file(const std::string& source, const std::optional<std::string>& destination, Report& report);
  /// Runs on a model in memory, which `draft` is a copy of.
  void run_in_memory(const Model& original, Model& draft, Report& report);

  std::shared_ptr<const Target> target;
  Settings settings;
  Pipeline passes;
  /// Set by the commands whose report has more fields.
  RewriteReport* rewrite_report = nullptr;
  SimplifyReport* simplify_report = nullptr;

 private:
  void run(Model& model, Report& report);
};

// Each is defined in the file of its name. `rules` are tried before those in the options' rule files.
Command export_command(const ExportOptions& options, const RuleSet& rules = {});
Command fix_command(const FixOptions& options, const RuleSet& rules = {});
Command check_command(const ReadOptions& options = {}, const std::string& target = "");
Command infer_command(const ShapeOptions& options, const RuleSet& rules = {});
Command simplify_command(const WriteOptions& options, const RuleSet& rules = {});
Command rewrite_command(const RewriteOptions& options, RewriteReport& report, const RuleSet& rules = {});
Command edit_command(const std::vector<Edit>& edits, const WriteOptions& options);

}  // namespace suture

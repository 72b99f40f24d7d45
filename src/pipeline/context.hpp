#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "diagnostics/faults.hpp"
#include "ir/model.hpp"
#include "rewrite/rule.hpp"
#include "suture/edit.hpp"
#include "suture/options.hpp"
#include "suture/read_options.hpp"
#include "suture/rewrite.hpp"
#include "suture/simplify.hpp"
#include "target/target.hpp"

namespace suture {

struct BuildContext;
class Record;

/// What the user asked for. Each command fills in the fields that it has options for.
struct Settings : WriteOptions {
  enum class Goal : std::uint8_t {
    /// The result must be standard ONNX that the target runs: `export` and `fix`.
    standardize,
    /// The same, but faults are only listed: `check`.
    check,
    /// What the command was not asked to change stays as it is, faults included: all other commands.
    preserve,
  };

  /// Loads the rule files. `more_rules` are tried before those.
  Settings(const WriteOptions& options, const Target& loaded, Goal wanted, const RuleSet& more_rules = {});

  const Target* for_target;
  Goal goal;
  /// The user's, without the skipped ones.
  RuleSet rules;
  /// The names in `skip` that are not those of the user's rules.
  std::set<std::string, std::less<>> skipped_passes;

  /// The file to read, or else the model in memory of which the passes get a copy.
  std::string source;
  const Model* original = nullptr;
  std::optional<std::string> destination;

  ReadOptions reading;
  /// 0 keeps the model's.
  int opset = 0;
  int ir_version = 0;
  /// Each is `NAME[:DTYPE[DIMS]]`.
  std::vector<std::string> inputs;
  std::vector<std::string> output_names;
  /// Whether float16 and bfloat16 become float32.
  bool widens_floats = false;
  bool dry_run = false;
  std::vector<Edit> edits;
  /// Finds the model for the path of a Join. If null, the path is a file.
  std::function<Model(const std::string& path)> joined;
};

/// The model as a pass left it.
struct Snapshot {
  std::string_view pass;
  Model model;
};

/// What the passes of one command share.
struct Context {
  Context(const Settings& asked, Report& into, Record* recorded = nullptr);

  /// Whether the user has passed `--assume NAME`.
  bool assumes(std::string_view name) const { return settings.assumptions.contains(name); }
  bool has_run(std::string_view pass) const { return finished_passes.contains(pass); }
  /// What a pass gives to the rules that it applies.
  BuildContext for_rules() const;

  const Settings& settings;
  const Target& target;
  Report& report;
  /// Null unless `--report` is given.
  Record* record;
  FaultLog log;
  std::set<std::string_view> finished_passes;
  /// Kept by the runner under `--verify`.
  std::vector<Snapshot> snapshots;
  /// Set by the `rewrite` command, which alone reports on the rules that did not fire.
  RewriteReport* rewrite_report = nullptr;
  /// Set by the `simplify` command, which alone reports the size before and after.
  SimplifyReport* simplify_report = nullptr;
  /// Whether `--verify` met an edit that leaves nothing to compare.
  bool has_unverified_edit = false;
};

/// The rules in the options' files, skipped ones included.
RuleSet load_rules(const WriteOptions& options);

}  // namespace suture

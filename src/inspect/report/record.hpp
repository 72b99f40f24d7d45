#pragma once

#include <set>

#include "diagnostics/example_recorder.hpp"
#include "passes/lower/lower.hpp"
#include "pipeline/stage.hpp"
#include "suture/error.hpp"
#include "suture/verify.hpp"

namespace suture {

/// A model from the outside.
struct Overview {
  std::string path;
  /// As `name: float32[batch,3]`.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  /// 0 for a PyTorch file.
  int opset = 0;
  /// In subgraphs and functions too, and without those that only spell out a constant.
  std::size_t nodes = 0;
  std::uint64_t weight_bytes = 0;
  std::map<std::string, std::size_t> operators;
  /// Those of the operators that are not standard.
  std::set<std::string> placeholders;
};

/// All that `--report` tells of one command. The stages on its thread fill it while it lives, so that it is there
/// however the command ends.
class Record : StageListener {
 public:
  explicit Record(std::string command_name);
  ~Record() override;
  /// Null unless a report is asked for.
  static Record* current();

  /// Takes over what the command has done so far. Changes that are new count as made by `stage`.
  void update(const Report& so_far, std::string_view stage);

  std::string command;
  Status status = Status::ok;
  std::string error;
  std::optional<Overview> source;
  /// Its path is empty unless it is in a file.
  std::optional<Overview> result;
  Report report;
  std::map<std::string, std::string_view> stage_of_change;
  std::vector<Leftover> leftovers;
  std::optional<Verification> verification;
  StageTimes times;
  Gallery gallery;

 private:
  void end(const Stage& stage) override;

  Record* outer_;
};

// These do nothing unless a report is asked for.
void record_source(const Model& model, const std::string& path);
void record_result(const Model& model, const std::string& path);
void record_verification(const Verification& result);

}  // namespace suture

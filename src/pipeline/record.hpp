#pragma once

#include <set>

#include "diagnostics/example_recorder.hpp"
#include "diagnostics/unlowered.hpp"
#include "ir/model.hpp"
#include "pipeline/stage.hpp"
#include "suture/error.hpp"
#include "suture/verify.hpp"

namespace suture {

/// A model's interface and size.
struct Overview {
  std::string path;
  /// As `name: float32[batch,3]`.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  /// 0 for a PyTorch file.
  int opset = 0;
  /// In subgraphs and functions too, and without constants.
  std::size_t nodes = 0;
  std::uint64_t weight_bytes = 0;
  std::map<std::string, std::size_t> operators;
  /// Those of the operators that are not standard.
  std::set<std::string> placeholders;
};

/// The contents of `--report`. It is filled in after each pass, so that a command that fails has a report too.
class Record : public Observer {
 public:
  explicit Record(std::string command_name) : command(std::move(command_name)) {}
  /// Null unless a report is asked for.
  static Record* current();

  std::string command;
  Status status = Status::ok;
  std::string error;
  std::optional<Overview> source;
  /// Its path is empty unless it is in a file.
  std::optional<Overview> result;
  Report report;
  std::map<std::string, std::string_view> stage_of_change;
  std::vector<Unlowered> unlowered;
  std::optional<Verification> verification;
  StageTimes times;
  ExampleRecorder examples;

 private:
  void end(const Stage& stage) override;
};

Overview overview_of(const Model& model, const std::string& path);

}  // namespace suture

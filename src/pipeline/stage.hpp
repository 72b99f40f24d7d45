#pragma once

#include <chrono>
#include <string_view>
#include <vector>

#include "suture/report.hpp"

namespace suture {

/// Marks one stage of a command while it lives, for the progress line, `--timing` and `--report`. A stage inside
/// another counts as a part of that.
class Stage {
 public:
  /// `name` must be a literal.
  Stage(std::string_view name, const Report& report) : Stage(name, &report) {}
  explicit Stage(std::string_view name, const Report* report = nullptr);
  Stage(const Stage&) = delete;
  Stage& operator=(const Stage&) = delete;
  ~Stage();

  std::string_view name() const { return name_; }
  /// What the command has done so far, if the stage adds to that. Else null.
  const Report* report() const { return report_; }
  double seconds() const { return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count(); }

 private:
  std::string_view name_;
  const Report* report_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// Hears of the stages on its thread while it lives.
class StageListener {
 public:
  StageListener();
  StageListener(const StageListener&) = delete;
  StageListener& operator=(const StageListener&) = delete;
  virtual ~StageListener();

  virtual void begin(const Stage& /*stage*/) {}
  /// Also when the stage ends by an exception.
  virtual void end(const Stage& stage) = 0;
};

class StageTimes : StageListener {
 public:
  struct Entry {
    std::string_view name;
    double seconds = 0;
  };
  /// In the order in which they first ran. A stage that runs again adds to its time.
  std::vector<Entry> entries;

 private:
  void end(const Stage& stage) override;
};

}  // namespace suture

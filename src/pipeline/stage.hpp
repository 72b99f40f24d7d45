#pragma once

#include <chrono>
#include <string_view>
#include <vector>

#include "suture/report.hpp"

namespace suture {

/// Marks one pass, or one step of a command that has no passes, for the progress line, `--timing` and `--report`.
class Stage {
 public:
  /// `name` must be a literal.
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

/// Is notified of every stage on its thread, for as long as it exists. Observers are found by thread, and not passed
/// as arguments, because `with_report_file` wraps calls that know nothing of it.
class Observer {
 public:
  Observer();
  Observer(const Observer&) = delete;
  Observer& operator=(const Observer&) = delete;
  virtual ~Observer();

  /// Those of this thread, the oldest first.
  static const std::vector<Observer*>& all();

  virtual void begin(const Stage& /*stage*/) {}
  /// `done` of `total` parts of some long work within a stage are done. `work` is a literal.
  virtual void advance(std::string_view /*work*/, std::size_t /*done*/, std::size_t /*total*/) {}
  /// Also when the stage ends by an exception.
  virtual void end(const Stage& stage) = 0;
};

/// Calls `advance` of every observer.
void report_progress(std::string_view work, std::size_t done, std::size_t total);

class StageTimes : Observer {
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

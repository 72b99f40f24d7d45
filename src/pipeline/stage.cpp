#include "pipeline/stage.hpp"

#include <algorithm>

#include "suture/progress.hpp"

namespace suture {
namespace {

thread_local std::vector<Observer*> observers;

class Forwarder : Observer {
 public:
  explicit Forwarder(const ProgressCallback& callback) : callback_(&callback) {}

 private:
  void advance(std::string_view work, std::size_t done, std::size_t total) override {
    (*callback_)(std::string(work), done, total);
  }
  void end(const Stage& /*stage*/) override {}

  const ProgressCallback* callback_;
};

}  // namespace

Stage::Stage(std::string_view name, const Report* report) : name_(name), report_(report) {
  for (Observer* observer : observers) observer->begin(*this);
}

Stage::~Stage() {
  for (Observer* observer : observers) observer->end(*this);
}

Observer::Observer() { observers.push_back(this); }

Observer::~Observer() { std::erase(observers, this); }

const std::vector<Observer*>& Observer::all() { return observers; }

void report_progress(std::string_view work, std::size_t done, std::size_t total) {
  for (Observer* observer : std::vector(observers)) observer->advance(work, done, total);
}

void with_progress(const ProgressCallback& callback, const std::function<void()>& command) {
  const Forwarder forwarder(callback);
  command();
}

void StageTimes::end(const Stage& stage) {
  const auto known = std::ranges::find(entries, stage.name(), &Entry::name);
  (known != entries.end() ? *known : entries.emplace_back(Entry{stage.name()})).seconds += stage.seconds();
}

}  // namespace suture

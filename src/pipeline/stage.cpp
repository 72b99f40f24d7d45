#include "pipeline/stage.hpp"

#include <algorithm>

namespace suture {
namespace {

thread_local std::vector<Observer*> observers;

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

void StageTimes::end(const Stage& stage) {
  const auto known = std::ranges::find(entries, stage.name(), &Entry::name);
  (known != entries.end() ? *known : entries.emplace_back(Entry{stage.name()})).seconds += stage.seconds();
}

}  // namespace suture

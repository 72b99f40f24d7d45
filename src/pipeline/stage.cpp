#include "pipeline/stage.hpp"

#include <algorithm>

namespace suture {
namespace {

thread_local std::vector<StageListener*> listeners;
thread_local int depth = 0;

}  // namespace

Stage::Stage(std::string_view name, const Report* report) : name_(name), report_(report) {
  if (depth++ > 0) return;
  for (StageListener* listener : listeners) listener->begin(*this);
}

Stage::~Stage() {
  if (--depth > 0) return;
  for (StageListener* listener : listeners) listener->end(*this);
}

StageListener::StageListener() { listeners.push_back(this); }

StageListener::~StageListener() { std::erase(listeners, this); }

void StageTimes::end(const Stage& stage) {
  const auto known = std::ranges::find(entries, stage.name(), &Entry::name);
  (known != entries.end() ? *known : entries.emplace_back(Entry{stage.name()})).seconds += stage.seconds();
}

}  // namespace suture

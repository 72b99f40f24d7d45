#include "diagnostics/faults.hpp"

#include <algorithm>
#include <map>

#include "support/fail.hpp"

namespace suture {

bool FaultLog::repair(const FaultKind& kind, std::string place, std::string message) {
  const bool is_skipped = skips(kind);
  if (is_skipped && kind.harm != FaultKind::Harm::none) {
    refuse(kind, std::move(place), fmt::format("{}. The model is invalid with --skip {}.", message, kind.name));
    return true;
  }
  record(kind, std::move(place), std::move(message), !is_skipped);
  if (!is_skipped) ++report_->changes[std::string(kind.name)];
  return !is_skipped;
}

void FaultLog::refuse(const FaultKind& kind, std::string place, std::string message) {
  record(kind, std::move(place), std::move(message), false);
  if (kind.harm == FaultKind::Harm::none && skips(kind)) return;
  refused_.push_back(report_->faults.back());
  status_ = std::max(status_, kind.harm == FaultKind::Harm::unreadable ? Status::file : Status::model);
}

void FaultLog::record(const FaultKind& kind, std::string place, std::string message, bool is_repaired) {
  // A name in a model could otherwise pass for a line of suture's own output.
  std::ranges::replace(place, '\n', ' ');
  std::ranges::replace(message, '\n', ' ');
  report_->faults.push_back({std::string(kind.name), std::move(place), std::move(message), is_repaired});
}

void FaultLog::refuse_on_error(const FaultKind& kind, const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    if (error.status() != Status::model) throw;
    refuse(kind, "the model", error.what());
  }
}

bool FaultLog::has_found(const FaultKind& kind) const {
  return std::ranges::find(report_->faults, kind.name, &Fault::name) != report_->faults.end();
}

void FaultLog::stop_if_refused(std::string_view path) const {
  if (!has_refused()) return;
  constexpr std::size_t shown_of_a_kind = 3;
  std::map<std::string_view, std::size_t> counts;
  std::string lines;
  for (const Fault& found : refused_) {
    if (++counts[found.name] > shown_of_a_kind) continue;
    lines += fmt::format("\n  {}: {}: {}", found.name, found.place, found.message);
  }
  for (const auto& [name, count] : counts) {
    if (count > shown_of_a_kind) lines += fmt::format("\n  {}: {} more", name, count - shown_of_a_kind);
  }
  fail(status_, "{} has faults that remain:{}", path, lines);
}

std::string place_of(const Node& node) {
  if (node.is_exit()) return "the outputs of " + place_of(node.graph());
  if (!node.name.empty()) return "node " + node.name;
  if (node.outputs().empty() || node.output().name.empty()) return "an unnamed " + node.signature().name;
  return fmt::format("the {} that gives {}", node.signature().name, node.output().name);
}

std::string place_of(const Graph& graph) {
  if (graph.owner() == nullptr) return graph.name.empty() ? "the main graph" : "graph " + graph.name;
  const auto& siblings = graph.owner()->subgraphs();
  const auto self = std::ranges::find(siblings, &graph, [](const Subgraph& each) { return each.graph.get(); });
  return fmt::format("the {} of {}", self->name, place_of(*graph.owner()));
}

}  // namespace suture

#pragma once

#include <string_view>

#include "pipeline/context.hpp"

namespace suture {

/// One named step of a command.
struct Pass {
  std::string_view name;
  /// What holds after it has run.
  std::string_view guarantee;
  void (*run)(Model&, Context&);
  /// Whether it has anything to do. If null, it always runs.
  bool (*applies)(const Model&, const Context&) = nullptr;
  /// Whether `--skip` may leave it out.
  bool is_optional = false;
  /// If so, the runner keeps a snapshot of its result under `--verify`.
  bool changes_graph = true;
  /// Whether it still runs after a fault that cannot be repaired, in order to find more.
  bool runs_after_faults = false;
};

/// A file that defines a pass ends with one of these, which lets commands list the pass by name.
struct RegisterPass {
  explicit RegisterPass(const Pass& pass);
};

/// Throws std::out_of_range if no pass has that name.
const Pass& find_pass(std::string_view name);

}  // namespace suture

#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "pipeline/pass.hpp"

namespace suture {

/// A pass by its name, and whether the command's flags call for it.
struct PipelineEntry {
  // NOLINTNEXTLINE(*-explicit-constructor)
  PipelineEntry(const char* name, bool is_wanted = true) : pass(name), is_enabled(is_wanted) {}

  std::string_view pass;
  bool is_enabled;
};

using Pipeline = std::vector<PipelineEntry>;

/// Runs the passes in order. Timing, progress, skipping a pass, `--print-after` and snapshots happen only here.
/// If a pass throws, the model is left half changed.
void run_passes(const Pipeline& pipeline, Model& model, Context& context);

/// The name of the first pass whose snapshot `differs`. There must be a snapshot; the last is known to differ.
std::string_view first_differing_pass(const Context& context, const std::function<bool(const Model&)>& differs);

}  // namespace suture

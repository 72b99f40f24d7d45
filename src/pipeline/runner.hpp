#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "pipeline/pass.hpp"

namespace suture {

/// An entry in a command's list of passes.
struct Step {
  Step(const char* name, bool is_wanted = true)
      : pass(name), is_enabled(is_wanted) {}  // NOLINT(*-explicit-constructor)

  std::string_view pass;
  bool is_enabled;
};

using Pipeline = std::vector<Step>;

/// Runs the passes in order. Timing, progress, `--skip`, `--print-after` and the report happen here and in no pass.
/// If a pass throws, the model is left half changed.
void run_passes(const Pipeline& pipeline, Model& model, Context& context);

/// The name of the first pass whose snapshot `differs`. There must be a snapshot; the last is known to differ.
std::string_view first_differing_pass(const Context& context, const std::function<bool(const Model&)>& differs);

}  // namespace suture

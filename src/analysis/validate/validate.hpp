#pragma once

#include <string>
#include <vector>

#include "analysis/shapes/infer.hpp"
#include "diagnostics/faults.hpp"
#include "target/target.hpp"

namespace suture {

struct Diagnostic {
  const FaultKind* code;
  /// Null for a fault of the model's inputs or outputs.
  const Node* node;
  std::string place;
  std::string text;
  /// What the user can do about it, if the fault came in the file. May be empty.
  std::string next_step;

  std::string message() const { return next_step.empty() ? text : text + ". " + next_step; }
  /// A branch that is never taken may be ill-shaped in a model that works, as in what PyTorch writes for `squeeze`.
  bool is_conditional() const { return code == &fault::shape_mismatch && node->graph().owner() != nullptr; }
};

/// Without a named target, a kernel that ONNX Runtime lacks stops no command, and the search for one takes time.
enum class MissingKernels : std::uint8_t { listed, ignored };

/// The one judge of whether a model is valid and runs in the target. Placeholders are not judged. It refines the types.
std::vector<Diagnostic> validate(Model& model, const Target& target, MissingKernels kernels = MissingKernels::listed);

// Parts of `validate`, for callers that need an answer before the model is complete.

/// Standard nodes whose inputs, outputs or attribute names are not those of their operator. Needs no types.
std::vector<Diagnostic> find_malformed_nodes(const Model& model);
/// Well-formed nodes that cannot run with their shapes or arguments. `contradictions` are from the latest inference.
std::vector<Diagnostic> find_unrunnable_nodes(const Model& model, const std::vector<Contradiction>& contradictions);
/// Nodes that came in the file, and that the target has no kernel for.
std::vector<Diagnostic> find_missing_kernels(const Model& model, const Target& target);
/// All that a target which the user has named does not run, or computes wrongly.
std::vector<Diagnostic> find_blockers(const Model& model, const Target& target);

/// Those of `now` that `before` did not have. A fault is the same if it has kept its code, and its place or its text.
std::vector<Diagnostic> new_diagnostics(const std::vector<Diagnostic>& now, const std::vector<Diagnostic>& before);

}  // namespace suture

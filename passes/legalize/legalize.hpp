#pragma once

#include "pipeline/context.hpp"

namespace suture {

/// The oldest opset that nodes are converted down to.
inline constexpr int oldest_target_opset = 11;
/// For an export, and for a file that imports no opset of the default domain.
inline constexpr int default_opset = 20;

/// The opset to write for the target if the user names none, where the model would otherwise have `own`.
int opset_for(const Target& target, int own);

/// Throws an Error unless suture writes that opset.
void require_opset(int opset);

/// Converts every standard node, whichever opset it is of now, to one that `opset` has and the target runs, and sets
/// the model's opset. Types must be inferred. Placeholders pass through. If that is impossible, throws an Error that
/// names the lowest opset that works. A target that the user has named is left to the `retarget` pass, which must
/// follow: here the nodes only become valid ONNX, as far as they can.
void legalize(Model& model, int opset, Context& context);

/// The same, to the lowest opset from `opset` up that works, with a note if that is a higher one. Returns that opset.
int legalize_at_least(Model& model, int opset, Context& context);

}  // namespace suture

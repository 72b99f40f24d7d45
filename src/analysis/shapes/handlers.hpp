#pragma once

#include <variant>

#include "analysis/shapes/site.hpp"
#include "ir/ops/traits.hpp"

// The operators that have inference of their own, by family. The others go by their ONNX schema.
namespace suture::inference {

struct Handler {
  /// Names separated by spaces, or the operators with a trait. A handler by name wins, then the first by trait.
  std::variant<std::string_view, Traits> operators;
  /// It is called only if this many leading inputs have a known rank.
  std::size_t ranked_inputs;
  void (*infer)(Site&);
};

using Handlers = std::vector<Handler>;

Handlers creation_handlers();
Handlers elementwise_handlers();
Handlers indexing_handlers();
Handlers layer_handlers();
Handlers layout_handlers();
Handlers reduction_handlers();
Handlers sequence_handlers();
Handlers window_handlers();

/// ONNX's own inference for the node.
void infer_by_schema(Site& site);
/// Replaces each size of the results for which ONNX's own inference has another number by a fresh symbol, because
/// ONNX's checker rejects a file that declares such a size.
void forget_disputed_sizes(Site& site);

/// Sets the dtype of the first result from an attribute, if the node has it.
void take_dtype(Site& site, std::string_view attribute);

/// As `join`, but an empty sequence takes on the elements of the other.
Type either(const Type& a, const Type& b);
/// The type of one item of a sequence.
Type item_of(const Type& sequence);
bool is_empty_sequence(const Type& type);

}  // namespace suture::inference

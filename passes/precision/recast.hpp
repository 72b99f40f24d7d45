#pragma once

#include <unordered_set>

#include "passes/edit/steps.hpp"

namespace suture::editing {

/// A change of the dtype in which some nodes compute.
struct Recast {
  std::vector<DType> from;
  DType to;
  /// One with subgraphs changes what these take and give.
  std::unordered_set<const Node*> nodes;
  bool changes_inputs = false;
  /// The positions of the outputs that change.
  std::unordered_set<std::size_t> outputs;
  /// Returns a weight in the new dtype; a plain cast if empty.
  std::function<Tensor(const Value&)> convert;

  /// Whether it is one of `from`, or a sequence of such.
  bool applies_to(const Type& type) const;
  /// Whether a standard node can run in the new dtype, and has anything to change.
  bool can_convert(const Node& node, const Target& target) const;
  /// Whether this reader of a value is to get it in the new dtype.
  bool is_wanted_by(const Use& use) const;
};

/// The tensor of an initializer, a Constant or a ConstantOfShape; null for any other value.
const Tensor* held_by(const Value& value);

/// Whether the reader accepts any dtype, and so needs no Cast.
bool accepts_any_dtype(const Use& use);

/// Converts the nodes and their weights, with one Cast for each value that crosses to the others.
void apply_recast(const Editor& editor, const Recast& recast);

}  // namespace suture::editing

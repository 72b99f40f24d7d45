#pragma once

#include <functional>
#include <span>

#include "rewrite/builder/build.hpp"

namespace suture {

/// What text rules need in order to build TorchScript instead of ONNX. There, no dtype or size is known before the
/// model runs, an argument may be None on some calls only, and tensors are written in place.
class ScriptTarget {
 public:
  ScriptTarget() = default;
  ScriptTarget(const ScriptTarget&) = delete;
  ScriptTarget& operator=(const ScriptTarget&) = delete;
  virtual ~ScriptTarget() = default;

  virtual bool may_be_none(Val argument) const = 0;
  /// An operator that is not ONNX's, with at most `count` of its results.
  virtual Vals build(std::string_view name, const Vals& arguments, const Keywords& keywords, std::size_t count) = 0;
  /// A sign such as `+` or `[]`, or a function such as `rank`. Nothing where its usual meaning applies.
  virtual std::optional<Val> compute(std::string_view name, const Vals& arguments) = 0;
  /// An `if` of run time.
  virtual Vals choose(Val condition, const std::function<Vals()>& then_side,
                      const std::function<Vals()>& else_side) = 0;
  /// Prepares `results` to replace the roots, which are the first of the `matched` nodes, or declines. What the rule
  /// has built lies between `before` and the first root.
  virtual void admit(std::span<Node* const> matched, std::size_t root_count, const Node* before, Vals& results) = 0;
};

}  // namespace suture

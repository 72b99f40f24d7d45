#pragma once

#include <map>
#include <set>
#include <string>

#include "run/worker.hpp"
#include "verify/compare.hpp"

namespace suture {
class RuleSet;
}

namespace suture::verification {

/// One model, and what it computed in one run.
struct Run {
  Run(const Model& of, Tensors results, const Tensors& intermediates);

  const Model& model;
  Tensors outputs;
  /// Of its top graph.
  std::map<std::string, Tensor> values;
};

/// Some nodes of a top graph, and what they compute.
struct Piece {
  std::vector<const Node*> nodes;
  std::vector<Value*> results;
};

/// Where two runs begin to differ.
class Divergence {
 public:
  Divergence(const Run& original, const Run& converted, const Comparison& comparison);

  /// The first value of the same name that differs; empty if there is none.
  const std::string& value() const { return value_; }
  /// What computes that value, or else the outputs, from the last values that agree.
  const Piece& original() const { return original_; }
  const Piece& converted() const { return converted_; }

  /// The operators, source lines and rules in the two pieces.
  Verification::Mismatch blame(const RuleSet& user_rules) const;
  std::string describe(const Verification::Mismatch& mismatch) const;

 private:
  const Graph* source_;
  std::string value_;
  Piece original_;
  Piece converted_;
};

}  // namespace suture::verification

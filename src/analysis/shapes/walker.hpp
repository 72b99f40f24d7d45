#pragma once

#include <unordered_map>
#include <unordered_set>

#include "analysis/shapes/infer.hpp"
#include "analysis/shapes/site.hpp"

namespace suture::inference {

/// The types of the values that a loop carries, and those of their sizes that differ between iterations.
struct LoopTypes {
  std::vector<Type> types;
  std::unordered_set<Dim> varying;
};

/// Carries the facts and the contradictions of one inference through a graph and all that it holds or calls.
class Walker {
 public:
  /// Without a model, no local function is known.
  Walker(const Model* model, InferOptions options) : model_(model), options_(std::move(options)) {}

  std::vector<Contradiction> contradictions;
  /// What was last found for each loop. A nested loop resumes from it, or each level of nesting would double the work.
  std::unordered_map<const Node*, LoopTypes> loops;

  bool refines() const { return options_.existing == InferOptions::Existing::refine; }
  /// Sets the inputs of `graph` to these types, if any are passed, infers it, and returns the types of its outputs.
  std::vector<Type> infer(Graph& graph, std::vector<Type> inputs = {});
  /// The types of the outputs of a standard node.
  std::vector<Type> results_of(Node& node);

 private:
  void visit(Node& node);
  void commit(Value& value, Type inferred);
  void visit_unknown(Node& node);
  const Function* function_called_by(const Node& node);
  std::vector<Type> results_of_call(Node& call, const Function& function);

  const Model* model_;
  InferOptions options_;
  Facts facts_;
  std::unordered_map<const Signature*, const Function*> functions_;
  std::vector<const Function*> calls_;
  /// How many more nodes of functions are inferred. Functions that each call the next twice would take forever.
  std::int64_t call_budget_ = 4'000'000;
};

/// Infers an If, Loop, Scan or SequenceMap, and says whether the node is one.
bool infer_control_flow(Site& site, Walker& walker);

}  // namespace suture::inference

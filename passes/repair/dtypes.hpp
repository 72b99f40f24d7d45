#pragma once

#include "diagnostics/faults.hpp"
#include "ir/model.hpp"

namespace suture {

/// Whether an input that only controls the node, such as a shape or a condition, has a dtype that it does not admit.
bool has_operand_of_wrong_dtype(const Node& node);

/// Adds the casts that make the dtypes of a model agree. They widen, so that nothing is lost, except that a
/// stray wide constant in a model of narrower floats is narrowed.
class DtypeRepair {
 public:
  DtypeRepair(const Model& model, FaultLog& log);

  /// The types of its inputs must be inferred.
  void repair_inputs(Node& node);
  /// Makes the branches of an If agree, and a Loop's body return the dtypes that it receives. Its subgraphs must be
  /// inferred.
  void repair_subgraph_outputs(Node& node);
  /// Gives the model's outputs their declared dtypes again, where a cast that was added may have changed them.
  void restore_outputs(Graph& graph);

 private:
  void unify(Node& node, const std::vector<std::size_t>& indices);
  void cast_input(Node& user, std::size_t index, DType dtype) const;

  FaultLog* log_;
  int opset_;
  DType prevailing_float_;
  bool has_unified_ = false;
};

}  // namespace suture

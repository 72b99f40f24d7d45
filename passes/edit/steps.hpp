#pragma once

#include "analysis/shapes/infer.hpp"
#include "pipeline/context.hpp"
#include "rewrite/rule.hpp"

// One function for each edit. Types are inferred before each; it may leave stale types and dead nodes.
namespace suture::editing {

struct Editor {
  Model& model;
  Context& context;
  const Settings& options = context.settings;
  Report& report = context.report;

  Graph& graph() const { return *model.graph; }
  int opset() const { return model.opset(); }
  std::vector<Contradiction> infer() const;
  /// Removes the nodes, weights and functions that no output needs.
  void prune() const;
  /// Converts the nodes of other opsets to the model's, which is raised if it must be.
  void settle_opset() const;
  /// Puts the body in place of each call of a function that has a node for which `holds` is true, with a note.
  void inline_functions(const std::function<bool(const Node&)>& holds) const;
  /// Adds a Cast just before `position`.
  Value& cast(Value& value, DType dtype, Node& position) const;
};

// ports.cpp
void apply(const Editor& editor, const edits::Extract& edit);
void apply(const Editor& editor, const edits::AddOutput& edit);
void apply(const Editor& editor, const edits::DropOutput& edit);
void apply(const Editor& editor, const edits::DropInput& edit);
void apply(const Editor& editor, const edits::Rename& edit);
// input_types.cpp
void apply(const Editor& editor, const edits::SetInputs& edit);
void apply(const Editor& editor, const edits::PinSize& edit);
// batch/batch.cpp
void apply(const Editor& editor, const edits::DynamicBatch& edit);
// nodes.cpp
void apply(const Editor& editor, const edits::RemoveNode& edit);
void apply(const Editor& editor, const edits::SetAttribute& edit);
// weights.cpp
void apply(const Editor& editor, const edits::FreezeInput& edit);
void apply(const Editor& editor, const edits::SetWeight& edit);
void apply(const Editor& editor, const edits::StoreWeights& edit);
// join.cpp
void apply(const Editor& editor, const edits::Join& edit);
// floats.cpp
void apply(const Editor& editor, const edits::ConvertFloats& edit);
// quantize.cpp
void apply(const Editor& editor, const edits::Quantize& edit);
// integers.cpp
void apply(const Editor& editor, const edits::NarrowInt64& edit);

/// Calls `visit` with the type of every value and output, in subgraphs too.
void for_each_type(Graph& graph, const std::function<void(Type&)>& visit);
/// The inputs that must be fed, which are those without an initializer.
std::vector<Value*> fed_inputs(const Graph& graph);

}  // namespace suture::editing

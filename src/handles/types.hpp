#pragma once

#include <unordered_map>
#include <unordered_set>

#include "handles/translation.hpp"
#include "ir/model.hpp"

namespace suture::graph::detail {

/// Keeps the types of a model up to date while a script edits it. An edit only marks what follows from it, and a
/// question infers only what its answer depends on, so that a script which edits and asks in turn stays linear.
class Types {
 public:
  enum class Source : std::uint8_t { file, inference };

  Types(ir::Model& model, Source source) : model_(&model), source_(source) {}

  Source source() const { return source_; }

  /// Must come before any edit that can change a type.
  void prepare();
  /// The node now reads or does something else.
  void touch(ir::Node& node);
  void touch_users(const ir::Value& value);

  /// For a value in a function, what is true of all its calls.
  ir::Type inferred(const ir::Value& value);
  /// For an output of which inference knows no shape, what is declared.
  ir::Type of(const ir::Value& value);
  /// Infers the whole model if it was edited, since an equality of sizes that a removed node implied may no longer
  /// hold.
  void settle();

 private:
  void infer_all();
  void refresh(ir::Node& node);
  void infer_calls(const Function& function);

  ir::Model* model_;
  Source source_;
  bool is_touched_ = false;
  /// Nodes of the main graph. Whatever reads one of them is among them.
  std::unordered_set<const ir::Node*> stale_;
  /// The bodies of the functions that were edited since the whole model was inferred.
  std::unordered_set<const ir::Graph*> stale_bodies_;
  /// For each function that was asked about since the last edit, the types of its values.
  std::unordered_map<const ir::Graph*, std::unordered_map<const ir::Value*, ir::Type>> in_functions_;
};

}  // namespace suture::graph::detail

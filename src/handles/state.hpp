#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <variant>

#include "handles/names.hpp"
#include "handles/sources.hpp"
#include "handles/types.hpp"
#include "suture/report.hpp"

namespace suture::graph::detail {

using Part = std::variant<ir::Graph*, ir::Node*, ir::Value*>;

/// The graphs, nodes and values of a model, some more than once. A clone lists their copies in the same order.
std::vector<Part> parts_of(const ir::Model& model);

/// A model that a script holds, and what its handles stand for. A handle is a number in a table, so that it can follow
/// its part through a pass, or be found stale. Edits free nothing; only passes do.
class State : public std::enable_shared_from_this<State> {
 public:
  State(ir::Model model, Types::Source source_of_types);
  /// A read-only view of a model that is owned elsewhere. `lock` completes the error message for an attempted edit.
  explicit State(std::string_view lock) : State({}, Types::Source::inference) { lock_ = lock; }

  /// Takes over a model that has been read or made, and returns its main graph.
  static Graph hold(ir::Model model, Types::Source source_of_types, Report report);

  static State& of(const Handle& handle) { return *handle.state_; }
  /// The same for an edit. Throws an Error while a pass runs.
  static State& to_edit(const Handle& handle);
  /// The same for an edit that can change a type, or make the model invalid.
  static State& to_retype(const Handle& handle);

  Sources sources;
  /// The report of loading or converting the model.
  Report report;
  /// The faults that were repaired while reading. They are kept until `fix` has reported them.
  std::vector<Fault> faults_when_read;
  /// Whether a script has changed it, so that it may be invalid.
  bool is_edited = false;
  /// The names that a script has given to sizes of outputs. Unlike a file's names, they override the inferred ones.
  std::set<std::string> output_size_names;

  ir::Model& model() { return model_; }
  Types& types() { return types_; }
  /// Those of the main graph or the function that `graph` is part of.
  Names& names(ir::Graph& graph);
  /// `type` is that of `value`.
  ir::Type with_named_sizes(const ir::Value& value, ir::Type type) const;

  // Each throws unless the handle is alive and this model's.
  ir::Graph& operator[](const Graph& graph) const;
  ir::Node& operator[](const Node& node) const;
  ir::Value& operator[](const Value& value) const;
  bool is_alive(std::size_t id) const;

  Graph handle(ir::Graph& graph) { return Graph(enter(&graph)); }
  Node handle(ir::Node& node) { return Node(enter(&node)); }
  Value handle(ir::Value& value) { return Value(enter(&value)); }
  template <class Range>
  auto handles(const Range& parts) {
    std::vector<decltype(handle(**parts.begin()))> all;
    all.reserve(parts.size());
    for (auto* part : parts) all.push_back(handle(*part));
    return all;
  }
  /// Returns the same Tensor each time, for as long as anyone holds it or its bytes.
  Tensor share(const ir::Tensor& tensor);

  /// Makes the handles to what was at that address stale.
  void forget(const void* part);
  void forget_all();

  /// A copy with up-to-date types. Throws an Error if its weights are lost.
  ir::Model copy();
  /// Runs `pass` on a copy, which takes the model's place unless it throws. Meanwhile the model can only be read.
  void transform(const std::function<void(ir::Model&)>& pass);

 private:
  void require_unlocked() const;
  Handle enter(Part part);
  template <class Kind>
  Kind& resolve(const Handle& handle, std::string_view what) const;

  ir::Model model_;
  Types types_;
  std::map<const ir::Graph*, Names> names_;
  std::string_view lock_;
  /// By the number of the handle; null once it is stale.
  std::vector<Part> parts_;
  boost::unordered_flat_map<const void*, std::size_t> ids_;
  boost::unordered_flat_map<const ir::Tensor*, std::weak_ptr<Elements>> shared_;
};

}  // namespace suture::graph::detail

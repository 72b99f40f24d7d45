#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "diagnostics/faults.hpp"
#include "ir/graph.hpp"

namespace suture {

/// Links the names of one graph of a file to its values, however carelessly the file uses them: before they are
/// defined, twice, or never.
class Scope {
 public:
  Scope(Graph& graph, Scope* outer, FaultLog& log) : graph_(graph), outer_(outer), log_(log) {}

  void reserve(std::size_t count) { defined_.reserve(count); }
  /// Makes `value` what its name means from here on.
  void define(Value& value);
  /// What `name` means here. If nothing yet, a stand-in that its definition will replace.
  Value& use(std::string_view name);
  /// Null unless this very graph defines it.
  Value* find_own(std::string_view name) const;

  /// Puts the nodes in order, and hands the names that are still undefined to the outer scope, or else to the log.
  void finish();

 private:
  Value* find(std::string_view name) const;
  void sort();

  Graph& graph_;
  Scope* outer_;
  FaultLog& log_;
  boost::unordered_flat_map<std::string_view, Value*> defined_;
  boost::unordered_flat_map<std::string_view, Value*> awaited_;
  std::vector<Value*> stand_ins_;
  /// The first value that was used before its definition.
  const Value* early_ = nullptr;
  std::vector<std::pair<const Value*, const Value*>> redefinitions_;
};

}  // namespace suture

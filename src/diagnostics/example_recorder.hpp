#pragma once

#include <map>
#include <string>
#include <string_view>

#include "ir/excerpt.hpp"

namespace suture {

/// Records one before/after subgraph per rule, lowering and repair, for the report.
class ExampleRecorder {
 public:
  struct Example {
    std::unique_ptr<Graph> before;
    std::unique_ptr<Graph> after;
  };

  /// `name` is the key in `Report::changes`. Null if no example has been recorded for it.
  const Example* find(std::string_view name) const;

  /// Drops the dead nodes of `after`, and names the inputs that have no name.
  void add(std::string_view name, Excerpt before, Excerpt after);
  /// For a rewrite that is about to replace `roots` by `built`, which is in the graph already.
  void add_replacement(std::string_view name, const std::vector<Node*>& roots, const std::vector<Node*>& built,
                       std::span<Value* const> old_values, std::span<Value* const> new_values);

 private:
  std::map<std::string, Example, std::less<>> examples_;
};

/// Records a change made in place: the node as it is now, and whatever has replaced it when this goes out of scope.
class RecordedExample {
 public:
  /// Does nothing if `recorder` is null or `name` is empty.
  RecordedExample(ExampleRecorder* recorder, std::string_view name, const Node& node);
  RecordedExample(const RecordedExample&) = delete;
  RecordedExample& operator=(const RecordedExample&) = delete;
  ~RecordedExample();

 private:
  ExampleRecorder* recorder_;
  std::string_view name_;
  /// Has no graph if nothing is being recorded.
  Excerpt before_;
  const Graph* graph_;
  const Node* previous_;
  const Node* next_;
  /// One reader of each result, through which its replacement is found.
  std::vector<Use> readers_;
};

}  // namespace suture

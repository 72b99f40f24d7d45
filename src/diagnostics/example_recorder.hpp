#pragma once

#include <map>
#include <string>

#include "ir/excerpt.hpp"

namespace suture {

/// While it lives, the passes on its thread give it one instance of each rule, lowering and repair that they apply.
/// Without one, they copy nothing.
class Gallery {
 public:
  struct Example {
    std::unique_ptr<Graph> before;
    std::unique_ptr<Graph> after;
  };

  Gallery();
  Gallery(const Gallery&) = delete;
  Gallery& operator=(const Gallery&) = delete;
  ~Gallery();

  static bool is_open();
  /// `name` is that of the change in `Report::changes`.
  static bool wants(std::string_view name);
  /// Only for a name that it wants. Drops from `after` what its outputs do not need, and names inputs that have no
  /// name.
  static void add(std::string_view name, Excerpt before, Excerpt after);
  /// Likewise, for a rewrite that is about to replace `roots` by `built`, which is in the graph already.
  static void add_replacement(std::string_view name, const std::vector<Node*>& roots, const std::vector<Node*>& built,
                              std::span<Value* const> old_values, std::span<Value* const> new_values);

  const Example* find(std::string_view name) const;

 private:
  Gallery* outer_;
  std::map<std::string, Example, std::less<>> examples_;
};

/// Gives the gallery a node as it is now, and whatever stands in its place when this ends. An empty name gives nothing.
class Illustration {
 public:
  Illustration(std::string_view name, const Node& node);
  Illustration(const Illustration&) = delete;
  Illustration& operator=(const Illustration&) = delete;
  ~Illustration();

 private:
  std::string_view name_;
  /// Without a graph if none is wanted.
  Excerpt before_;
  const Graph* graph_;
  const Node* previous_;
  const Node* next_;
  /// One reader of each result, through which its replacement is found.
  std::vector<Use> readers_;
};

}  // namespace suture

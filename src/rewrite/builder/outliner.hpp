#pragma once

#include <map>
#include <set>
#include <span>
#include <unordered_map>

#include "ir/model.hpp"
#include "rewrite/builder/val.hpp"

namespace suture {

/// Turns matched regions into functions of a model. Equal regions share one.
class Outliner {
 public:
  explicit Outliner(Model& model) : model_(&model) {}

  /// Until this is called, regions stay where they are.
  void open();
  /// Whether a rule has offered a region.
  bool is_wanted() const { return is_wanted_; }

  /// Builds a call of a function that holds the `matched` nodes, of which the roots come first, and returns a result
  /// for each output of the roots. The function takes `named`, and then what else the nodes read, but for small
  /// constants.
  Vals outline(std::string_view name, const Vals& named, std::span<Node* const> matched, std::size_t root_count);
  /// Adds to the model the functions that it calls.
  void finish();

 private:
  const Function& function_for(const Signature& wanted, std::unique_ptr<Graph> body);

  Model* model_;
  bool is_open_ = false;
  bool is_wanted_ = false;
  std::vector<Function> functions_;
  /// Indices of functions, by the name that was asked for and the text of the body.
  std::multimap<std::string, std::size_t> by_text_;
  std::set<std::string> taken_names_;
  std::map<std::string, std::size_t> last_suffixes_;
  std::unordered_map<const Graph*, std::string> names_of_bodies_;
};

}  // namespace suture

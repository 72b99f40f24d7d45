#pragma once

#include <string>
#include <unordered_map>

#include "handles/translation.hpp"
#include "ir/model.hpp"

namespace suture::graph::detail {

/// Gives every value the name that it would be written under, and each output of the model a value of its own name.
/// Scripts find values by name, whereas to the passes names are only labels.
void settle_names(ir::Model& model);

/// Adds an Identity at the end of the main graph.
ir::Value& passed_on(ir::Model& model, ir::Value& value);

/// Finds the values and nodes of a graph, and of those in it, by name. It is valid until the next pass.
class Names {
 public:
  explicit Names(ir::Graph& main) : main_(&main) { read(); }

  // Each throws an Error that suggests the nearest name.
  ir::Value& value(std::string_view name);
  ir::Node& node(std::string_view name);

  /// Throws an Error if it is empty or taken.
  void require_free(const std::string& name) const;
  /// A free name such as `stem_3`.
  std::string invent(const std::string& stem);
  void give(ir::Value& value, std::string name);

 private:
  template <class Part>
  using Index = std::unordered_map<std::string, Part*>;

  void read();
  template <class Part>
  Part& look_up(const Index<Part>& index, std::string_view what, std::string_view name);

  ir::Graph* main_;
  Index<ir::Value> values_;
  Index<ir::Node> nodes_;
  std::size_t last_suffix_ = 0;
};

}  // namespace suture::graph::detail

#pragma once

#include <map>
#include <span>

#include "rewrite/rule.hpp"

// Moves a node from one version of its operator to another, a version at a time. Most steps are mechanical: an
// argument keeps its name, whether it is an input or an attribute. A step that changes meaning has an adapter too.
namespace suture {

/// Takes a node across the version `version` of `op_type`, before the mechanical part of that step. It edits
/// `call.node` and returns `edited()`, or returns a replacement, or declines before it has edited anything.
struct Adapter {
  std::string_view op_type;
  int version;
  Results (*adapt)(const Call& call);
};
inline Results edited() { return Results::no_match(); }

/// Sets the input `name` of the call's node. None removes it.
inline void set_input(const Call& call, std::string_view name, Val value) {
  call.node->set_input(*call.signature->input_index(name), value.is_none() ? nullptr : &value.as_tensor().value());
}

std::span<const Adapter> upgrades();
std::span<const Adapter> downgrades();

class VersionConverter {
 public:
  explicit VersionConverter(int opset) : opset_(opset) {}

  /// Whether the node needs nothing but its signature changed, if even that.
  bool only_relabels(const Node& node) { return route_from(node.signature()).only_relabels; }
  /// Converts such a node, and says whether it was one.
  bool relabel(Node& node);
  /// Converts the node in place, or returns its replacement, or declines and leaves it valid at some version.
  /// The current Builder must be just before the node.
  Results convert(Node& node);

 private:
  struct Step {
    const Signature* to;
    const Adapter* adapter;
  };
  struct Route {
    std::vector<Step> steps;
    /// Why the conversion is impossible, or empty.
    std::string failure;
    bool only_relabels = true;
  };
  const Route& route_from(const Signature& signature);
  Route plan(const Signature& start) const;

  int opset_;
  std::map<const Signature*, Route> routes_;
};

}  // namespace suture

#pragma once

#include <unordered_map>

#include "analysis/aliasing/aliases.hpp"
#include "formats/exchange/script_exchange.hpp"

namespace suture::script {

/// A TorchScript method as a graph that rules can match: a node for each of its own, and no types but TorchScript's.
/// Unlike the placeholder form, it keeps what lowering resolves, so that it can be written back.
struct MethodGraph {
  MethodGraph(const exchange::Method& method, exchange::Calls how);

  /// Where calls are kept, the rest of the model may write to whatever the method takes or gives.
  exchange::Calls calls;
  Graph graph;
  /// The number of each value that the method had.
  std::unordered_map<const Value*, std::int64_t> numbers;
  /// The place of each node that the method had, in its block.
  std::unordered_map<const Node*, std::size_t> positions;
  /// As Python spells them. A new value without one is a tensor, or what the schema of its operator says.
  std::unordered_map<const Value*, std::string> types;

  std::string_view type_of(const Value& value) const;
  bool is_optional(const Value& value) const { return type_of(value).starts_with("Optional["); }
  /// Whether it is neither a number, a string nor the like, and so can be changed in place.
  bool is_mutable(const Value& value) const;
  /// Analyses the graph as it is now.
  Aliases aliases() const;
};

/// A constant that rules cannot see into, such as a weight or a device.
inline constexpr std::string_view opaque_constant = "prim::OpaqueConstant";
/// A new node that is written as its attribute `form` says, with `{0}` and `{1}` for its inputs.
inline constexpr std::string_view expression = "python::Expression";
/// The same, where the result may share storage with the inputs.
inline constexpr std::string_view view_expression = "prim::Expression";
/// The form of `present(x)`, the only one that takes an optional value as it is.
inline constexpr std::string_view presence_test = "{0} is not None";

}  // namespace suture::script

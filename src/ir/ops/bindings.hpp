#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/graph.hpp"

// The dtypes that a standard node binds to the type variables of its schema.
namespace suture {

/// A dtype that a node has for one type variable, or for one parameter without a variable.
struct Binding {
  const Parameter* parameter;
  DType dtype;
  /// Whether an input has it, rather than outputs alone.
  bool is_read;

  bool covers(const Parameter* other, const Value* value) const;
};
using Bindings = std::vector<Binding>;

Bindings bindings_of(const Node& node);
const Parameter* output_parameter(const Node& node, std::size_t index);
/// `Pow on float32 and int8`.
std::string describe(const Node& node, const Bindings& bindings);

bool schema_admits(const Bindings& bindings);
/// Whether a type variable has two dtypes.
bool is_mixed(const Bindings& bindings);
}  // namespace suture

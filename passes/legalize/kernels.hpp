#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/graph.hpp"

// Which dtypes a standard node may have, by its schema and by the kernels of ONNX Runtime's CPU provider.
namespace suture {

/// `Conv on float64`, if the node is a standard one that ONNX Runtime cannot run. Unknown dtypes count as fine.
std::optional<std::string> missing_kernel(const Node& node);

/// Whether ONNX Runtime runs the node but may give wrong numbers.
bool has_defective_kernel(const Node& node);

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
/// Whether the node would be valid and run with these dtypes. ONNX Runtime has hardly any bfloat16 kernel on the CPU,
/// so a model in bfloat16 is meant for other devices, and that dtype passes wherever float32 would.
bool is_usable(const Node& node, const Bindings& bindings);

}  // namespace suture

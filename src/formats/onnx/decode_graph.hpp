#pragma once

#include "formats/onnx/decode_values.hpp"
#include "ir/model.hpp"

namespace suture {

/// Reads a serialized GraphProto. A node has an open signature unless `opsets` has its domain and its operator.
void decode_graph(std::string_view bytes, Graph& graph, const Opsets& opsets, ValueDecoder& values);
/// Reads a serialized FunctionProto. `model_opsets` stand in for the imports that it lacks.
Function decode_function(std::string_view bytes, const Opsets& model_opsets, ValueDecoder& values);

/// The default domain has two names.
inline std::string_view plain_domain(std::string_view domain) { return domain == "ai.onnx" ? "" : domain; }

}  // namespace suture

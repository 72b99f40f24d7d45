#pragma once

#include "ir/model.hpp"

// Finding what the user names. Each `find` throws an Error that lists the nearest names.
namespace suture::editing {

/// An output, input, weight or result of this graph, or null.
Value* value_named(const Graph& graph, std::string_view name);
std::vector<std::string> value_names(const Graph& graph);
std::vector<std::string> input_names(const Graph& graph);
std::vector<std::string> output_names(const Graph& graph);

/// Of the main graph.
Value& find_value(const Model& model, std::string_view name);
std::size_t find_input(const Graph& graph, std::string_view name);
std::size_t find_output(const Graph& graph, std::string_view name);
/// By its own name or that of a result, in subgraphs and functions too.
Node& find_node(const Model& model, std::string_view name);
/// An initializer or the result of a Constant, in subgraphs and functions too.
Value& find_weight(const Model& model, std::string_view name);

/// `what` is `input`, `node` or the like.
[[noreturn]] void reject_unknown(std::string_view what, std::string_view name, const std::vector<std::string>& known);

}  // namespace suture::editing

#pragma once

#include "formats/read.hpp"

// The inputs and outputs of a model that comes from PyTorch.
namespace suture {

/// Names and types the inputs. A list parameter becomes as many inputs as it is given specs, and a parameter with a
/// default may be left out. Throws an Error that lists the parameters if the specs do not fit them.
void apply_input_specs(Model& model, FileKind kind, const std::vector<std::string>& specs);

/// Makes each item of a tuple that the graph returns an output of its own, and gives a name to those without one.
void flatten_outputs(Graph& graph);

/// Renames the first outputs. Throws an Error if there are too many names, or if one is taken.
void name_outputs(Graph& graph, const std::vector<std::string>& names);

}  // namespace suture

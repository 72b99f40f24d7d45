#pragma once

#include "formats/pt2/schema.hpp"
#include "ir/model.hpp"

// The parameters of `torch.library` operators. PyTorch's files leave out an argument that is at its default, and hold
// no schemas. A `.pt2` file names the arguments that it does hold, and `suture.export` saves the rest beside the graph.
namespace suture::pt2 {

/// Gives the node of a custom operator the names of `arguments`, which are its inputs as the file has them.
void name_custom_arguments(Node& node, const Json& arguments);

/// Gives the custom operators the parameters that `suture.export` saved in the `.pt2` or `.pt` file at `path`, if any.
/// Their inputs are then in the order of the schema, and an absent one stands for the default.
void add_saved_parameters(Model& model, const std::string& path);

}  // namespace suture::pt2

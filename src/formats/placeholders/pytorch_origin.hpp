#pragma once

#include <string>
#include <string_view>

// How the readers of PyTorch's files say where a node came from.
namespace suture {

/// Whether a frame of a stack trace lies in PyTorch itself or in generated code, and so is of no use to the user.
bool is_pytorch_source(std::string_view path);
/// `model.py:12`, without the folders of the machine that saved the file.
std::string source_line(std::string_view path, std::string_view line);
/// `/layer1/conv1` for the module `layer1.conv1`; nothing for the root.
std::string node_name_in_module(std::string_view module_path);

}  // namespace suture

#pragma once

#include "formats/read.hpp"

// Reading a model of any kind, for the `read` pass and for the commands that only look at a model.

namespace suture {

/// PyTorch's files come in the placeholder form.
Model read_model(const std::string& path, FileKind kind, Report& report);

/// The same, with the types that can be inferred without lowering it.
Model read_typed(const std::string& path);

// Each throws an Error that names the right command for the other kind of file.
void require_onnx(const std::string& path);
void require_pytorch(const std::string& path);

/// Fills in the report's inputs and outputs.
void describe_interface(const Model& model, Report& report);

}  // namespace suture

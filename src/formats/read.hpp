#pragma once

#include <string>

#include "ir/model.hpp"
#include "suture/read_options.hpp"
#include "suture/report.hpp"

namespace suture {

enum class FileKind : std::uint8_t { onnx, torchscript, exported_program };

/// Goes by the content, not the name. Throws an Error that says what the file is instead, and what to do, if it is no
/// model.
FileKind identify(const std::string& path);

/// Transcribes an ONNX file, whatever its operators, with PyTorch's placeholder dialects turned into the one form.
/// Weights are not read. The nodes are put in order, and every value is defined, or an Error says why not.
Model read_onnx(const std::string& path, Report& report, const ReadOptions& options = {});

class FaultLog;
/// The same, but goes on past the faults that it cannot repair. If `log` has refused any, the model may only be
/// examined.
Model transcribe_onnx(const std::string& path, FaultLog& log, const ReadOptions& options);

/// Transcribes a `.pt2` file into the placeholder form. Weights are not read, and no pickle is executed.
/// It is defined in pt2/program.cpp.
Model read_exported_program(const std::string& path, Report& report);

}  // namespace suture

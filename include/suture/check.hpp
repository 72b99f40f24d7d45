#pragma once

#include <string>

#include "suture/read_options.hpp"
#include "suture/report.hpp"

namespace suture {

/// Finds every fault of an ONNX file, by running the repairs of `fix` without writing. The report has the faults, and
/// what `fix` would assume. Throws an Error only if the file is no ONNX model at all. With a `target`, what that
/// runtime does not run is a fault too.
Report check(const std::string& source, const ReadOptions& options = {}, const std::string& target = "");

/// The faults and the notes of a report, as a JSON object.
std::string faults_as_json(const Report& report);

}  // namespace suture

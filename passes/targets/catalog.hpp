#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "target/target.hpp"

namespace suture {

/// The target for `--target`: `NAME`, `NAME@VERSION` or the path of a file. Empty gives `onnxruntime_target()`.
std::shared_ptr<const Target> load_target(const std::string& name_or_path);

/// What results are for unless a target is named: the standard operators that the linked ONNX Runtime has on the CPU.
const Target& onnxruntime_target();
/// All of the standard, with no runtime's workarounds.
const Target& standard_target();

/// The ids of the files in passes/targets, by name and then by version.
std::vector<std::string> built_in_targets();

/// The build makes one of these for each file under passes/targets. `path` is relative to that folder.
struct BuiltInTargetFile {
  BuiltInTargetFile(std::string_view path, std::string_view text);
};

}  // namespace suture

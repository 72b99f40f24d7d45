#pragma once

#include <string>
#include <vector>

namespace suture {

/// A runtime that models can be written for.
struct TargetInfo {
  /// What `WriteOptions::target` takes.
  std::string name;
  std::string description;
  /// Whether models were run in it. If not, the target follows its maker's documentation.
  bool was_run = false;
  bool fixed_sizes = false;
  /// The opset that `export_model` writes for it, unless told.
  int opset = 0;
};

/// The built-in targets.
std::vector<TargetInfo> targets();

/// Takes a name or the path of a target file. Throws an Error if there is no such target, or the file has a mistake.
TargetInfo describe_target(const std::string& target);

}  // namespace suture

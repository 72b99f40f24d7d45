#pragma once

#include <functional>
#include <string>

#include "support/source_text.hpp"
#include "target/target.hpp"

namespace suture {

struct TargetParsing {
  /// Adds the target or file that an `extends` statement names.
  std::function<void(const std::string&)> extend;
  /// A built-in table is not checked against ONNX's schemas, since every command would have to load them all.
  bool is_trusted = false;
};

/// Adds the statements of a target file to `target`. Throws an Error with line and column at the first mistake.
void parse_target(const SourceText& source, Target& target, const TargetParsing& options);

}  // namespace suture

#pragma once

#include <set>
#include <string>
#include <vector>

#include "suture/verify.hpp"

namespace suture {

/// What the commands that write a model have in common.
struct WriteOptions {
  /// The runtime that the result is for: `NAME[@VERSION]`, or the path of a target file. If empty, the result is
  /// standard ONNX that ONNX Runtime runs.
  std::string target;
  /// Files of rules, which are tried before the built-in ones.
  std::vector<std::string> rule_files;
  /// Names of passes, repairs, rules and steps to leave out.
  std::set<std::string, std::less<>> skip;
  /// Names of things that the user knows to be true and the model does not show. A refusal names the one it needs.
  std::set<std::string, std::less<>> assumptions;
  /// Names of passes after which to print the graph on stdout, or `all`.
  std::set<std::string, std::less<>> print_after;
  /// Say why rules did not apply.
  bool explain = false;
  /// Write the model even if placeholders remain.
  bool keep_placeholders = false;
  /// Write the model only if it gives the same results as the file that it came from.
  bool verify = false;
  VerifyOptions verification;
};

}  // namespace suture

#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "ir/graph.hpp"

namespace suture {

/// The version of each imported domain. The default domain is "".
using Opsets = std::map<std::string, int, std::less<>>;

/// A local function of an ONNX model. Its callers have an open signature.
struct Function {
  std::string domain;
  std::string name;
  std::string overload;
  std::vector<std::string> required_attributes;
  std::vector<Attribute> default_attributes;
  Opsets opsets;
  std::unique_ptr<Graph> body = std::make_unique<Graph>();
  Annotations annotations;
};

struct Model {
  std::unique_ptr<Graph> graph = std::make_unique<Graph>();
  std::vector<Function> functions;
  /// Has no default domain for a model that came from PyTorch, until `legalize` has run.
  Opsets opsets;
  /// 0 asks the writer for the lowest that the content needs.
  std::int64_t ir_version = 0;
  std::string producer_name;
  std::string producer_version;
  Annotations annotations;
  /// Whether the weights came in a file of their own, and so are written to one.
  bool has_external_data = false;
  /// The ONNX file that it was read from, and then its data files, which the writer must not replace from under it.
  std::vector<std::shared_ptr<const File>> sources;

  /// The version of the default domain, or `rule_opset` if the model imports none.
  int opset() const { return opsets.contains("") ? opsets.at("") : rule_opset; }

  /// The local function that `node` calls, or null.
  const Function* function_called_by(const Node& node) const;
};

}  // namespace suture

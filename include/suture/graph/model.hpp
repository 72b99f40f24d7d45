#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "suture/edit.hpp"
#include "suture/export.hpp"
#include "suture/fix.hpp"
#include "suture/graph/handles.hpp"
#include "suture/graph/rules.hpp"
#include "suture/infer.hpp"
#include "suture/rewrite.hpp"
#include "suture/simplify.hpp"

namespace suture::graph {

struct SaveOptions {
  /// Whether the weights go to `path + ".data"`. By default they do if they came so, or if the model passes 2 GB.
  std::optional<bool> external_data;
  /// Refuse a model that edits have left invalid.
  bool check = true;
};

/// A model in memory, and its main graph. Copies refer to one model; `clone` makes another. A model and its handles
/// are for one thread at a time.
class Model : public Graph {
 public:
  /// An empty one.
  explicit Model(int opset);
  /// Reads an ONNX file, whatever its operators. The weights stay in the file, which may be replaced or removed but not
  /// written to.
  static Model load(const std::string& path, const ReadOptions& options = {});
  static Model from_bytes(std::string_view bytes, const ReadOptions& options = {});
  /// Converts a TorchScript `.pt` or a `torch.export` `.pt2` file, as `export_model` does.
  static Model convert(const std::string& path, const ExportOptions& options = {}, const Rules& rules = {});
  Model clone() const;

  /// Either all is written or nothing is changed.
  void save(const std::string& path, const SaveOptions& options = {}) const;
  std::string to_bytes() const;
  /// For people to read: a node a line.
  std::string to_text() const;

  /// The report of loading or converting the model.
  Report report() const;
  /// The version of each imported domain. The default domain is "".
  std::map<std::string, int> opsets() const;
  /// Only for a custom domain; `fix` converts to another standard opset.
  void set_opset(const std::string& domain, int version) const;
  std::map<std::string, std::string> metadata() const;
  void set_metadata(const std::map<std::string, std::string>& metadata) const;

  /// The bodies of the local functions, by the names of their operators: `my::Block`, or `my::Block.overload`. An edit
  /// of a body changes every call. A value in it has the type that is true of all calls.
  std::map<std::string, Graph> functions() const;
  /// Adds an empty one, which `add_node` then calls by its name.
  Graph add_function(std::string_view name) const;

  // The commands. One that throws leaves the model as it was. Handles to what a command keeps stay valid.
  Report check(const std::string& target = "") const;
  Report fix(const FixOptions& options = {}, const Rules& rules = {}) const;
  Report infer(const ShapeOptions& options = {}, const Rules& rules = {}) const;
  Report simplify(const WriteOptions& options = {}, const Rules& rules = {}) const;
  RewriteReport rewrite(const Rules& rules, const RewriteOptions& options = {}) const;
  /// A Join whose path is among `joined` takes that model in place of a file.
  Report edit(const std::vector<Edit>& edits, const WriteOptions& options = {},
              const std::map<std::string, Model>& joined = {}) const;

 private:
  explicit Model(const Graph& main) : Graph(main) {}
};

/// Runs both models on the same inputs, and compares their outputs.
Verification verify(const Model& original, const Model& changed, const VerifyOptions& options = {});

}  // namespace suture::graph

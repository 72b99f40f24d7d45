#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "suture/options.hpp"
#include "suture/report.hpp"

// Changes to an ONNX model that need no pattern; docs/guide/editing.md describes each. A node is named by its own name,
// or by the name of one of its outputs.
namespace suture {
namespace edits {

/// Little-endian elements in row-major order.
struct Array {
  std::string dtype;
  std::vector<std::int64_t> shape;
  std::string bytes;
};

/// An array, the path of a `.npy` file, or numbers as text: `0.5`, `[[1, 2], [3, 4]]`.
using Data = std::variant<std::string, Array>;

/// Keeps the part between these values. An empty list keeps that end as it is. Where the type of a value cannot be
/// inferred, give it as `NAME:DTYPE[DIMS]`.
struct Extract {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
};

struct AddOutput {
  std::string value;
};

struct DropOutput {
  std::string name;
};

struct DropInput {
  std::string name;
};

/// Renames an input, an output or any other value.
struct Rename {
  std::string name;
  std::string new_name;
};

/// Each spec is `NAME:DTYPE[DIMS]`. Leave out the dtype or the sizes to keep them.
struct SetInputs {
  std::vector<std::string> specs;
};

/// Lets the model take any number of samples, with the same result for each as before.
struct DynamicBatch {
  std::string name = "batch";
  /// The inputs that hold the batch, each with its axis. If empty, those whose first size is that of the first input.
  std::map<std::string, int> axes;
};

/// Gives a named size one value, wherever it occurs.
struct PinSize {
  std::string name;
  std::int64_t size = 1;
};

/// Turns an input into a constant.
struct FreezeInput {
  std::string name;
  Data value;
};

/// Removes a node, and connects its readers to its input.
struct RemoveNode {
  std::string node;
};

struct SetAttribute {
  std::string node;
  std::string name;
  /// Read as the kind that the operator takes: `-1`, `0.2`, `[1, 1]`, `nearest`.
  std::string value;
};

struct SetWeight {
  std::string name;
  Data value;
};

/// Puts the model in another file before or after this one.
struct Join {
  enum class Side : std::uint8_t { before, after };

  std::string path;
  Side side = Side::after;
  /// Outputs of the first model, each with the input of the second that it feeds. If empty, those with equal names,
  /// or else all in order.
  std::vector<std::pair<std::string, std::string>> connections;
};

/// If the options have `data`, what it shows to overflow or to lose too much in float16 stays float32.
struct ConvertFloats {
  /// `float16` or `float32`.
  std::string dtype;
  /// Operators and nodes that keep their dtype. `*` stands for any text.
  std::vector<std::string> exceptions;
  /// Whether inputs and outputs keep theirs.
  bool keep_io = false;
};

/// Stores the weights of layers and embeddings as integers. The `data` of the options calibrates, if there is any.
struct Quantize {
  /// `int8` or `int4`.
  std::string dtype;
  /// How many neighbours share a scale, where 0 means a whole channel. By default it follows the dtype and the target.
  std::optional<std::int64_t> block_size;
  /// Whether the inputs and results of layers are rounded to 8 bits too, with scales that the data fixes.
  bool activations = false;
  /// Operators, nodes and weights that stay as they are. `*` stands for any text.
  std::vector<std::string> exceptions;
};

/// Computes in int32 wherever the numbers provably fit.
struct NarrowInt64 {
  bool keep_io = false;
};

struct StoreWeights {
  /// In `OUT.onnx.data`, or else in the model's file.
  bool outside = true;
};

}  // namespace edits

using Edit = std::variant<edits::Extract, edits::AddOutput, edits::DropOutput, edits::DropInput, edits::Rename,
                          edits::SetInputs, edits::DynamicBatch, edits::PinSize, edits::FreezeInput, edits::RemoveNode,
                          edits::SetAttribute, edits::SetWeight, edits::Join, edits::ConvertFloats, edits::NarrowInt64,
                          edits::StoreWeights, edits::Quantize>;

/// Makes the edits in order, infers the shapes again and writes the result. Custom operators stay, and rules only
/// supply their types. Throws an Error, and writes nothing, if an edit cannot be made or leaves a model that cannot
/// run.
Report edit(const std::string& source, const std::string& destination, const std::vector<Edit>& edits,
            const WriteOptions& options = {});

}  // namespace suture

#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace suture {

/// How the structure of two models differs. Names, and the order of nodes, inputs and outputs, are ignored.
struct Difference {
  /// `before` is empty for what was added, and `after` for what was removed.
  struct Change {
    std::string name;
    std::string before;
    std::string after;
    /// For a weight that kept its dtype and shape, how far its elements moved.
    std::string detail;
  };
  struct Count {
    std::string name;
    std::size_t before = 0;
    std::size_t after = 0;
  };
  struct Node {
    std::string op;
    /// Its line in `graph_text_of`.
    std::string text;
  };
  /// Connected nodes that only the first model has, and those that the second has in their place.
  struct Region {
    std::vector<Node> removed;
    std::vector<Node> added;
  };

  /// Inputs, outputs and opsets.
  std::vector<Change> interface;
  std::vector<Count> operators;
  std::vector<Region> regions;
  std::vector<Change> weights;
  /// Inputs and outputs that were renamed or moved, which callers notice. These alone do not count as a difference.
  std::vector<std::string> notes;

  bool empty() const { return interface.empty() && regions.empty() && weights.empty(); }
};

/// Compares two `.onnx`, `.pt` or `.pt2` files.
Difference diff(const std::string& before, const std::string& after);

std::string as_json(const Difference& difference);

}  // namespace suture

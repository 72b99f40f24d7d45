#pragma once

#include <catch2/catch_test_macros.hpp>
#include <iosfwd>
#include <string>
#include <string_view>

#include "pipeline/runner.hpp"

// Tests of single passes: graph text in, graph text out. docs/internals/testing.md has examples.
namespace suture::test {

/// Text that does not start with `graph(` is only the nodes. It gets `inputs` and `weights`, and `return y` if it has
/// no `return` at its end.
struct Setup {
  std::string inputs = "x: float32[N,4]";
  std::string weights;
  /// Of the text.
  int opset = 20;

  // What a user could ask for.
  Settings::Goal goal = Settings::Goal::preserve;
  int to_opset = 0;
  std::string rules;
  std::set<std::string, std::less<>> skip;
  std::vector<Edit> edits;
};

struct Outcome {
  Setup setup;
  Model before;
  Model model;
  Report report;

  /// Compares the nodes and the constants. The names and types of inner values do not count, nor do attributes at their
  /// defaults. In `expected`, `_` stands for any constant.
  bool operator==(std::string_view expected) const;
  /// In order, those of subgraphs too: `If Relu Neg`.
  std::string operators() const;
  /// Runs both models in ONNX Runtime, once for each of `sizes`: the first named size has that value, and each further
  /// one is 1 more.
  void check_same_results(const Ints& sizes = {6, 9}) const;
};

std::ostream& operator<<(std::ostream& out, const Outcome& outcome);

/// With the types inferred, and declared for the outputs as in a file.
Model model_of(std::string_view text, const Setup& setup = {});

/// Runs the passes. The result must have no fault that the input did not have, and must pass ONNX's checker.
Outcome after(const Pipeline& passes, std::string_view text, const Setup& setup = {});
inline Outcome after(const char* pass, std::string_view text, const Setup& setup = {}) {
  return after(Pipeline{pass}, text, setup);
}

/// The message of the Error that the passes must throw, with that status.
std::string refusal(Status status, const Pipeline& passes, std::string_view text, const Setup& setup = {});

}  // namespace suture::test

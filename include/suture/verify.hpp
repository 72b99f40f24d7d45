#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace suture {

struct VerifyOptions {
  /// `.npz` files with one set of inputs each, keyed by name or as `in0`, `in1` and so on. If there are none, inputs
  /// are made up.
  std::vector<std::string> data;
  /// By default they follow the narrowest floating dtype of the original.
  std::optional<double> rtol;
  std::optional<double> atol;
  int seed = 0;
  /// On a mismatch, a folder to make, for the piece of both models in which it arises and that piece's inputs.
  std::string mismatch_folder;
  /// The target in whose runtime the converted model is run. A command that writes a model sets it to its own.
  std::string target;
  /// A program that runs the converted model, in place of the target's runtime: `PROGRAM MODEL IN.npz OUT.npz`.
  std::string runner;
  /// The seconds that the runner or the target's runtime may take for one run.
  int runner_timeout = 600;
  /// Measure how close the outputs are, and do not demand that every element agrees. Each floor implies it.
  bool lossy = false;
  /// For every floating output. If no floor is given, it is 0.8.
  std::optional<double> min_cosine;
  /// For the first output, and for those of integers.
  std::optional<double> min_top1;
  /// For the first output.
  std::optional<double> max_divergence;

  bool has_floor() const { return min_cosine || min_top1 || max_divergence; }
  bool is_lossy() const { return lossy || has_floor(); }
};

/// How close one output is to the original's, over all the inputs that were tried.
struct Similarity {
  std::string output;
  /// Only for floats.
  std::optional<double> cosine;
  /// The norm of the difference over that of the original's output.
  std::optional<double> relative_error;
  /// The share of rows, along the last axis, with the highest score at the same place; or of equal integers.
  std::optional<double> top1;
  /// The mean Kullback-Leibler divergence of those rows, as logits or as probabilities.
  std::optional<double> divergence;
};

/// The error that one layer adds: the relative error of its result, when it is given the original's inputs.
struct LayerCost {
  /// Its name, or else that of its result.
  std::string node;
  double relative_error = 0;
};

struct Verification {
  enum class Outcome : std::uint8_t {
    same,
    different,
    not_verified,  ///< The runs prove nothing either way.
  };

  /// Where two models diverge: the first value that differs, and what lies between it and the last ones that agree.
  struct Mismatch {
    /// Empty if none of the same name differs before the outputs.
    std::string value;
    /// Of the original.
    std::vector<std::string> operators;
    /// Of the PyTorch code, as `model.py:12`.
    std::vector<std::string> lines;
    std::vector<std::string> built_in_rules;
    /// As `name (file:line)`.
    std::vector<std::string> user_rules;
    /// The target's runtime, if the model is right in ONNX Runtime. The value, the operators and the lines are then
    /// those of the smallest part of the converted model that fails in it.
    std::string runtime;
  };

  Outcome outcome = Outcome::not_verified;
  /// The outcome in words: what was compared, or else what went wrong and what to do next.
  std::string summary;
  /// What the runs did not cover, each a sentence.
  std::vector<std::string> gaps;
  std::optional<Mismatch> mismatch;
  /// Only of a lossy comparison, for each output.
  std::vector<Similarity> similarity;
  /// Only of a lossy comparison, the highest first.
  std::vector<LayerCost> layer_costs;
};

/// Runs `original`, which may be a `.pt`, a `.pt2` or an ONNX file with or without placeholders, and `converted` on
/// the same inputs, and compares their outputs. `converted` is an ONNX file, unless both are PyTorch's.
Verification verify(const std::string& original, const std::string& converted, const VerifyOptions& options = {});

}  // namespace suture

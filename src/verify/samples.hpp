#pragma once

#include <optional>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "ir/example_sizes.hpp"
#include "run/worker.hpp"

// Inputs for a model of which only the input types are known.
namespace suture::verification {

/// An input that must be fed.
struct Port {
  std::string name;
  Type type;
};

/// How made-up elements are drawn: floats from `low` to `high`, and integers from 0 to below `integer_limit`.
/// With `is_signed`, as many negative integers are drawn as positive ones.
struct Distribution {
  double low = -2;
  double high = 2;
  std::int64_t integer_limit = 10;
  bool is_signed = false;
};

/// `sizes` has one size for each of `Sampler::symbols`.
struct Recipe {
  Ints sizes;
  Distribution distribution;
  /// For inputs that are made from an example, in place of the distribution.
  double scale = 1;
};

class Sampler {
 public:
  Sampler(std::vector<Port> ports, int seed);

  /// Why inputs cannot be made up; empty if they can.
  std::string unsupported_input() const;
  /// What the sizes of the inputs depend on.
  const std::vector<Dim>& symbols() const { return symbols_; }
  /// The symbol's name, or else the first axis that has it.
  std::string label(std::size_t symbol) const { return labels_.at(symbol); }

  /// What to try, in order, until the model accepts one. `examples` are known to work, and may be incomplete.
  std::vector<Recipe> starting_recipes(const ExampleSizes& examples) const;
  /// Draws new elements on each call. Returns nothing for sizes that are negative or too large.
  std::optional<Tensors> draw(const Recipe& recipe);
  /// The arrays of an `.npz` file, which must match the inputs.
  Tensors read(const std::string& path) const;

 private:
  Tensor draw(const Port& port, const Ints& shape, const Distribution& distribution);

  std::vector<Port> ports_;
  std::vector<Dim> symbols_;
  std::vector<std::string> labels_;
  std::mt19937_64 random_;
};

/// Whether an input of this name is taken for a mask.
bool is_mask(std::string_view name);
/// The standard distributions differ between libraries, and a seed must mean the same everywhere.
double uniform(double low, double high, std::mt19937_64& random);

/// `x: float32[2,3], i: int64[4]`
std::string describe(const Tensors& inputs);

}  // namespace suture::verification
